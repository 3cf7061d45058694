"""Which keys a server takes, and which of them it tells apart.

A limit is promised where the server was seen to keep it, since that adds to what the run demands.
"""

import json
import string
from bisect import bisect_left
from dataclasses import replace
from functools import partial

from conformance.authoring.api import Api
from conformance.discovery.bench import Bench
from conformance.discovery.notes import Notes
from conformance.driver.identifiers import random_text
from conformance.suites.api.repeats import says_done

SHORTEST, LONGEST = 16, 1024
UUID_LENGTH = 36
# Nearly every limit is one of these, which spares most of a search.
_USUAL_LENGTHS = (36, 40, 45, 50, 64, 100, 128, 200, 255, 256, 512, LONGEST)


def learn(bench: Bench) -> None:
    notes, api = bench.notes, bench.api()
    if "idempotency" in notes.doubted:
        return
    if isinstance(api.resource.create.json_body, dict):
        bench.experiment(partial(_respelling, notes))
    if api.contract.idempotency.key_format == "uuid":
        return
    if _takes(bench, random_text(UUID_LENGTH)) is False:
        notes.find("idempotency.key_format", "uuid", "a key of the same length that is no UUID was refused")
        bench.adopt()
        return
    _length(bench)
    key = "a" + api.new_key()[1:]
    if bench.experiment(partial(_tells_apart, key, key.upper())):
        notes.find("idempotency.key_case_sensitive", True, "keys that differ only in case made two objects")
    else:
        why = "keys that differ only in case were taken for one; choose this if they must not be"
        notes.offer("idempotency.key_case_sensitive", True, why)
    # In a path, a key is more than a value.
    in_path = "{key}" in api.resource.create.path or notes.key_is_id
    signs = (string.punctuation[:16] + " ", string.punctuation[16:])
    if not in_path and all(_takes(bench, random_text(12) + each + "z") for each in signs):
        notes.find("idempotency.key_alphabet", "ascii", "keys with every punctuation mark were accepted")


def _takes(bench: Bench, key: str) -> bool | None:
    def create(api: Api) -> bool | None:
        answer = api.owner.create(api.parameters(), key)
        if answer.shut_out:
            bench.notes.saw("key_invalid", answer, f"key_invalid/{len(key)}")
        return answer.ok if answer.ok or answer.shut_out else None

    return bench.experiment(create)


def _tells_apart(key: str, twin: str, api: Api) -> bool:
    original = api.owner.create(api.parameters(), key).require_success()
    other = api.owner.create(api.parameters(), twin)
    return other.ok and other.id != original.id


def _length(bench: Bench) -> None:
    notes = bench.notes
    if notes.given_at("idempotency.key_max_length"):
        return

    def is_too_long(length: int) -> bool:
        return _takes(bench, random_text(length)) is False

    at = bisect_left(_USUAL_LENGTHS, True, lo=1, key=is_too_long)
    longest = _USUAL_LENGTHS[at - 1]
    if at < len(_USUAL_LENGTHS):
        if not is_too_long(longest + 1):
            longest += bisect_left(range(longest + 1, _USUAL_LENGTHS[at]), True, key=is_too_long)
        notes.find("idempotency.key_max_length", longest, "a key of one more character was refused")
        return
    stem = random_text(254)
    if bench.experiment(partial(_tells_apart, stem + "a", stem + "b")) is False:
        saw = (
            "such keys are accepted, yet their last character did not count; lower it to the documented limit"
        )
        notes.find("idempotency.key_max_length", len(stem) + 1, saw)


def _respelling(notes: Notes, api: Api) -> None:
    call = api.calls.create(api.parameters())
    original, request = api.owner.send(call).require_success(), call.request
    members = dict(reversed(request.json.items()))
    media_type = request.headers.get("content-type", request.media_type or "")
    respelt = request.with_content(json.dumps(members, indent=2).encode(), media_type)
    answer = api.owner.send(replace(call, request=respelt))
    repeats = [each.response for each in notes.refusals if each.refusal in ("key_completed", "key_mismatch")]
    alike = [each for each in repeats if (each.status, each.error_key) == (answer.status, answer.error_key)]
    if answer.id == original.id if answer.ok else says_done(api, answer) and alike == repeats[:1]:
        notes.find("idempotency.fingerprint", "json", "the same JSON, spelt in another way, was a repeat")
    else:
        notes.find(
            "idempotency.fingerprint", "bytes", "the same JSON in another spelling was no repeat", usual=True
        )
