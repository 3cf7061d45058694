"""Run ids, markers, keys and absent ids. None comes from the seed, since servers remember them."""

from __future__ import annotations

import itertools
import random
import re
import string
import uuid
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformance.spec.contract import Idempotency

ALPHABET = string.digits + string.ascii_lowercase
RUN_ID = re.compile(r"cf[0-9a-z]{6}")
# The worker number under which a sweep makes up markers.
SWEEPER = 36**2 - 1
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_COUNTER = re.compile(r"\D*(\d{1,30})")
_RANDOM = random.SystemRandom()


def random_text(length: int, alphabet: str = ALPHABET) -> str:
    return "".join(random.Random(_RANDOM.getrandbits(128)).choices(alphabet, k=length))


def new_run_id() -> str:
    return "cf" + random_text(6)


class Markers:
    """All of one length, so that none is the start of another."""

    def __init__(self, run: str, worker: int) -> None:
        self.pattern = re.compile(f"{run}[0-9a-z]{{7}}")
        self._prefix = run + _base36(worker, 2)
        self._numbers = itertools.count()

    def new(self) -> str:
        return self._prefix + _base36(next(self._numbers), 5)


def _base36(number: int, width: int) -> str:
    return "".join(ALPHABET[number // 36**place % 36] for place in reversed(range(width)))


def new_key(rules: Idempotency) -> str:
    """A UUID wherever the contract allows one, since every server takes those."""
    key, allowed = str(uuid.uuid4()), rules.characters
    if rules.key_format == "uuid":
        return key
    length = min(len(key), rules.key_max_length or len(key))
    if allowed and not set(string.hexdigits.lower() + "-") <= set(allowed):
        return random_text(length, plain_characters(rules))
    return key[-length:].strip("-")


def plain_characters(rules: Idempotency) -> str:
    allowed = rules.characters or ALPHABET
    return "".join(character for character in allowed if character in ALPHABET) or allowed.replace(" ", "")


def spelled_key(key: str, rules: Idempotency) -> str:
    # Two quotes alone are a well-formed key, so an empty one goes without them.
    if rules.key_format != "quoted" or not key:
        return key
    return '"' + key.replace("\\", "\\\\").replace('"', '\\"') + '"'


def is_counter(made: str | int) -> bool:
    return _COUNTER.fullmatch(str(made)) is not None


def goes_back(deleted: str | int, successor: str | int) -> bool:
    """Whether the next id is the one that was freed, or a little before it. Random numbers fall further."""
    old, new = (_COUNTER.fullmatch(str(each)) for each in (deleted, successor))
    return deleted == successor or bool(old and new and 0 <= int(old[1]) - int(new[1]) < 1000)


def absent_like(real: str | int, marker: str) -> str | int:
    """An id of the same shape that is not a neighbour of the real one, so not someone else's."""
    far_number = _RANDOM.randrange(1_500_000_000, 2_100_000_000)
    if isinstance(real, int):
        return far_number if real < 10**9 else _RANDOM.randrange(real * 3 // 2, real * 2)
    if found := re.search(f"{marker[:8]}[0-9a-z]{{7}}", real):
        return real.replace(found[0], marker)
    if found := _UUID.search(real):
        return real.replace(found[0], str(uuid.uuid4()))
    head, tail = re.fullmatch(r"(.*?)([0-9A-Za-z]*)", real, re.DOTALL).groups()  # type: ignore[union-attr]
    if counter := re.fullmatch(r"([A-Za-z]{0,12})(\d{1,9})", tail):
        return f"{head}{counter[1]}{far_number}"
    if len(tail) < 8 or not re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]", tail):
        return marker
    alphabet = next(
        known
        for known in (
            string.digits,
            "0123456789abcdef",
            "0123456789ABCDEF",
            "0123456789ABCDEFGHJKMNPQRSTVWXYZ",
            ALPHABET,
            tail,
        )
        if set(tail) <= set(known)
    )
    changed = min(len(tail), 16)
    first = random_text(1, alphabet.replace("0", ""))
    return head + tail[:-changed] + first + random_text(changed - 1, alphabet)
