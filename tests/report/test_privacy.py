"""Whole runs, with every output searched."""

import json
import uuid

import pytest

from conformance.engine.presenting import Presenter
from conformance.history.messages import Exchange
from conformance.history.records import Record, RequestOutcome
from conformance.spec import loading
from conformance.transport.file_secrets import redactor_for
from tests.mocks import TARGET, TOKEN, Notes, idle_driver, notes
from tests.support import conformance, saved_report

UNFILTERED = TARGET.replace(' query = { name = "{marker}" },', "")
COLLEAGUES = {f"n{n}": {"id": f"n{n}", "name": f"PRIVATE-{n}", "text": "PRIVATE"} for n in range(3)}


def everything(directory, server, text, *arguments, env=None):
    target = server.write_target(directory, text)
    done = conformance(
        "run", target, "-vv", "--har=all.har", *arguments, cwd=directory, env=server.variables | (env or {})
    )
    files = [path for path in directory.rglob("*") if path.is_file() and path != target]
    return "\n".join([done.stdout, done.stderr, *(path.read_text(encoding="utf-8") for path in files)])


def sent_headers(directory):
    entries = json.loads((directory / "all.har").read_text(encoding="utf-8"))["log"]["entries"]
    return {(each["name"], each["value"]) for entry in entries for each in entry["request"]["headers"]}


class Indiscreet(Notes):
    """Makes a new note for a repeat, and answers with a secret and the note's neighbours."""

    def create(self):
        self.server.keys.clear()
        status, note = super().create()
        note["grant"] = secret = f"ISSUED{uuid.uuid4().hex}"
        note["hook"] = f"https://hooks.test/{secret}"
        return status, note | {"neighbours": list(COLLEAGUES.values()), "vault_token": {"v": "ISSUED"}}


def test_no_output_holds_a_secret_or_a_strangers_object(tmp_path):
    with notes(Indiscreet) as server:
        server.notes |= COLLEAGUES
        text = UNFILTERED + 'secret = "body.grant"'
        shown = everything(tmp_path, server, text, "--only=idempotency.repeat")
    assert [word for word in ("PRIVATE", "ISSUED", TOKEN) if word in shown] == []
    report = saved_report(tmp_path)
    created = report["results"][0]["finding"]["exchanges"][0]
    assert json.loads(created["response_body"])["name"].startswith(report["run"]["id"])
    assert created["note"].endswith("3 objects")


def test_a_summary_does_not_quote_a_list_that_the_outsider_got(tmp_path):
    class Open(Notes):
        def authorized(self):
            return self.headers.get("Authorization") in (f"Bearer {TOKEN}", "Bearer outsider-4417")

        def dispatch(self):
            if self.headers.get("Authorization") == "Bearer outsider-4417" and self.route != "/notes":
                there = self.route.rpartition("/")[2] in self.server.notes
                return 404, {"error": "absent", "nearest": {"id": 1, "name": "PRIVATE" * (1 + there)}}
            return super().dispatch()

    text = TARGET.replace("[resources", 'outsider = { bearer = "outsider-4417" }\n[resources')
    text = text.replace('contract = "ietf"', 'contract = { extends = "ietf", areas = ["masking"] }')
    with notes(Open) as server:
        shown = everything(tmp_path, server, text, "--only=masking")
    assert ("‹not shown› if hidden" in shown, "PRIVATE" in shown) == (True, False)


def test_evidence_stays_legible(tmp_path):
    text = TARGET.replace('"${TOKEN}" }', '"${TOKEN}", headers = { X-Tenant = "acme-staging" } }').replace(
        'contract = "ietf"',
        'contract = { extends = "ietf", errors.key = "body.error",'
        ' idempotency.key.header = "X-Request-Token" }\n'
        'headers = { X-Api-Version = "2024-01-01", X-Gate = "open-sesame" }',
    )
    with notes() as server:
        shown = everything(tmp_path, server, text, "--only=errors.bad_token")
        keys = {
            v for *_, sent in server.seen for name, v in sent.items() if name.lower() == "x-request-token"
        }
    assert keys
    assert sent_headers(tmp_path) >= {
        ("x-api-version", "2024-01-01"),
        ("x-tenant", "acme-staging"),
        ("x-gate", "‹redacted›"),
        ("authorization", "Bearer ‹TOKEN, cut to its first half›"),
        ("authorization", "Bearer ‹TOKEN, with its middle character changed›"),
        ("authorization", "Bearer %%%..é"),
        ("authorization", "Token x"),
        *(("x-request-token", key) for key in keys),
    }
    assert [piece for piece in (TOKEN[:6], TOKEN[-6:], "open-sesame") if piece in shown] == []


def test_the_files_own_words_and_its_address_are_redacted(tmp_path):
    class Hooked(Notes):
        prefix = "/hooks/T4k9Xq2LmZ81vb77"

    text = 'version = "built with ${TOKEN}"' + TARGET + '[skip]\n"idempotency.race" = "see ?t=${TOKEN}"\n'
    text += '[[waivers]]\nid = "idempotency.repeat"\nreason = "${TOKEN}"\nexpires = 2999-01-01'
    with notes(Hooked) as server:
        shown = everything(tmp_path, server, text, "--only=idempotency.repeat", "--only=idempotency.race")
    assert [word for word in (TOKEN, "T4k9Xq2") if word in shown] == []
    assert saved_report(tmp_path)["run"]["target_version"] == "built with ‹TOKEN›"


@pytest.mark.unit
def test_a_secret_is_hidden_in_a_request_that_came_before_its_answer():
    driver, secret = idle_driver(), "w9-Kq27xLm04"

    def record(**parts):
        return Record(Exchange(status=200, **parts), RequestOutcome.ACCEPTED, resource="note")

    early, issuing = record(url=f"/use/{secret}"), record(content=f'{{"api_key": "{secret}"}}'.encode())
    assert Presenter(driver).archived([early, issuing])[0].url == "/use/‹redacted›"


@pytest.mark.unit
def test_the_address_of_a_token_endpoint_is_no_credential(tmp_path):
    owner = 'owner.oauth2 = { token_url = "${TOKEN_URL}", client_id = "a", client_secret = "${TOKEN}" }'
    (tmp_path / "t.toml").write_text(TARGET.replace('owner = { bearer = "${TOKEN}" }', owner))
    url = "http://127.0.0.1:1"
    source = loading.read(tmp_path / "t.toml", {"URL": url, "TOKEN_URL": f"{url}/login", "TOKEN": TOKEN})
    redactor = redactor_for(source, source.target())
    assert (redactor.text(url), redactor.finds_credential(f"{url}/login")) == (url, False)


@pytest.mark.unit
def test_a_wrong_file_is_quoted_without_its_variables(tmp_path):
    (tmp_path / "t.toml").write_text(TARGET.replace('id = "body.id"', 'id = "${TOKEN}"'))
    with pytest.raises(loading.TargetError, match=r"'\$\{TOKEN\}' is not a JMESPath"):
        loading.read(tmp_path / "t.toml", {"URL": "http://127.0.0.1:1", "TOKEN": TOKEN}).target()
