"""Forms that a specification, or a vendor's own documents, allow."""

import base64
import json
import uuid
from urllib.parse import parse_qs, unquote_plus

import pytest

from conformance.history import bodies
from conformance.history.messages import Exchange
from conformance.spec.contract import Contract
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.suites.api.designs import under
from tests.support import having


def verdict(handler, directory, text, *only):
    with notes(handler) as server:
        report = server.judge(directory, text, only=only, depth="standard")
    print([each.finding.summary for each in report.results if each.finding])
    return report.verdict


@pytest.mark.parametrize(
    "content",
    [
        '{"code": "invalid", "message": "Ungültig"}'.encode("latin-1"),
        '{"code": "invalid"}'.encode("utf-16"),
        b'\xef\xbb\xbf<?xml version="1.0"?><Error><code>invalid</code></Error>',
    ],
)
def test_a_key_is_read_whatever_the_encoding(content):
    assert bodies.parse(content)["code"] == "invalid"


@pytest.mark.parametrize(
    ("headers", "content"),
    [
        ({"x-amzn-errortype": "Gone:http://internal.invalid/"}, b"{}"),
        ({}, b'{"__type": "aws.namespace#Gone"}'),
        ({}, b"<Response><Errors><Error><Code>Gone</Code></Error></Errors></Response>"),
        ({}, b"<ErrorResponse><Error><Code>Gone</Code></Error></ErrorResponse>"),
        ({}, b"<Error><Code>Gone</Code></Error>"),
    ],
)
def test_the_aws_contract_reads_the_key_of_each_protocol(headers, content):
    answer = Exchange(status=400, headers=headers, content=content)
    assert answer.select(Contract.model_validate("aws").errors.key) == "Gone"


class Proxy(Notes):
    """It answers by itself, so no host is looked up."""

    def authorized(self):
        return super().authorized() and self.headers["Proxy-Authorization"] == "Basic Y2k6czNjcmV0QDEyMw=="


def test_a_proxy_gets_its_password_and_the_host_in_idna_2008(tmp_path):
    with notes(Proxy) as server:
        proxy = server.url.replace("//", "//ci:s3cret%40123@")
        text = TARGET.replace('"${URL}"', f'"http://straße.invalid:8080"\nproxy = "{proxy}"')
        report = server.judge(tmp_path, text, only=["idempotency.repeat"], depth="quick")
    assert report.verdict == "pass"
    assert {headers["Host"] for *_, headers in server.seen} == {"xn--strae-oqa.invalid:8080"}


@pytest.mark.parametrize("decode", [unquote_plus, str])
def test_a_client_secret_reaches_a_token_endpoint_whether_or_not_that_decodes_it(decode, tmp_path):
    class Grants(Notes):
        def intercept(self):
            if self.route == "/token":
                secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")[2]
                right = decode(secret) == "a+b%41" and parse_qs(self.content.decode())["audience"] == ["api"]
                return self.reply(*(200, {"access_token": TOKEN}) if right else (401, {}))
            return False

    grant = (
        'token_url = "/token", client_id = "ci", client_secret = "a+b%41", send = "basic", audience = "api"'
    )
    text = TARGET.replace('bearer = "${TOKEN}"', f"oauth2 = {{ {grant} }}")
    assert verdict(Grants, tmp_path, text, "idempotency.repeat") == "pass"


class SeesOther(Notes):
    def create(self):
        return (303, {}) if self.headers["Idempotency-Key"] in self.server.keys else super().create()


def test_a_repeat_may_be_a_redirect_that_the_contract_names(tmp_path):
    contract = (
        'extends = "ietf"\nidempotency.completed = "conflict"\nrefusals.key_completed = { status = 303 }'
    )
    assert verdict(SeesOther, tmp_path, under(contract), "idempotency.repeat") == "pass"


class StoresRefusals(Notes):
    def dispatch(self):
        status, body = super().dispatch()
        if status < 400:
            return status, body
        body, key = body | {"id": uuid.uuid4().hex}, self.headers["Idempotency-Key"]
        return status, self.server.keys.setdefault(f"refused {key}", body) if key and status == 400 else body


@pytest.mark.parametrize(("stores", "due"), [("true", "pass"), ("false", "fail")])
def test_a_stored_refusal_keeps_its_correlation_id(stores, due, tmp_path):
    errors = 'errors = { key = "body.error", correlation = "body.id" }'
    contract = f'extends = "ietf"\n{errors}\nidempotency.stores_failures = {stores}'
    assert verdict(StoresRefusals, tmp_path, under(contract), "errors.correlation") == due


class LikeStripe(Notes):
    """A 401 has no request id, and in an outage a create is made, answered with 500, and that is stored."""

    def intercept(self):
        if self.route.startswith("/outage/"):
            self.server.keys["down"] = self.route.endswith("on")
            return self.reply(200, {})
        return False

    def create(self):
        status, note = super().create()
        failed = self.server.keys.setdefault(
            f"failed {self.headers['Idempotency-Key']}", self.server.keys.get("down")
        )
        return (500, {"error": "server"}) if failed else (400 if status == 422 else status, note)

    def reply(self, status, body, headers=None):
        kind = {"mismatch": "idempotency_error", "server": "api_error"}.get(
            body.get("error"), "invalid_request_error"
        )
        traced = {"Request-Id": uuid.uuid4().hex} if status != 401 else {}
        return super().reply(status, {"error": {"type": kind}} if status >= 400 else body, traced)


def test_what_stripe_documents_passes_its_contract(tmp_path):
    controls = '[controls]\nunavailable = { on = "POST /outage/on", off = "POST /outage/off" }\n'
    text = TARGET.replace('"ietf"', '"stripe"') + controls
    assert (
        verdict(LikeStripe, tmp_path, text, "errors.envelope", "errors.distinct_keys", "retry.outage")
        == "pass"
    )


class RefusesTooLate(Notes):
    def intercept(self):
        return self.route == "/export" and self.reply(501, {"error": "not in this edition"})

    def create(self):
        status, note = super().create()
        return (422, {"error": "empty"}) if note.get("colour") == "" else (status, note)


def test_the_schema_area_sees_a_refused_create_make_its_object_and_allows_a_documented_501(tmp_path):
    members = {name: {"type": "string"} for name in ("name", "text", "colour")}
    body = {"content": {"application/json": {"schema": {"type": "object", "properties": members}}}}
    paths = {
        "/notes": {"post": {"requestBody": body, "responses": {"201": {"description": "made"}}}},
        "/export": {"get": {"responses": {"501": {"description": "not in this edition"}}}},
    }
    (tmp_path / "api.json").write_text(
        json.dumps({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths})
    )
    text = 'openapi = "api.json"\n' + under('areas = ["schema"]') + '[schema]\nread = ["GET /export"]\n'
    with notes(RefusesTooLate) as server:
        report = server.judge(tmp_path, text, only=["schema"], depth="quick")
    assert (having(report, "fail"), having(report, "pass")) == (
        {"schema.same_refusal"},
        {"schema.server_error"},
    )
    assert server.notes == {}
