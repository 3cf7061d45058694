"""Credentials: how they are obtained, where they go, and that no output holds them."""

import base64
import json
import ssl
import sys
import uuid
from urllib.parse import quote

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.history.messages import Request
from conformance.history.redaction import Redactor
from conformance.spec.loading import TargetError
from conformance.transport import alibaba
from conformance.transport.signing import Stamp
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.support import conformance, having, saved_report

OWNER = 'owner = { bearer = "${TOKEN}" }'


class Expiring(Notes):
    """A token is good for 15 requests."""

    def intercept(self):
        if self.route != "/token":
            return False
        token = uuid.uuid4().hex
        self.server.__dict__.setdefault("uses", {})[token] = 15
        return self.reply(200, {"access_token": token, "expires_in": 3600})

    def authorized(self):
        uses, token = (
            getattr(self.server, "uses", {}),
            self.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        uses[token] = uses.get(token, 0) - 1
        return uses[token] >= 0


FETCH = """
import json, sys, urllib.request as web
print(json.load(web.build_opener(web.ProxyHandler({})).open(sys.argv[1]))["access_token"])
"""
AUTH = """
import httpx

class Renewing(httpx.Auth):
    requires_response_body = True
    token = "none"

    def auth_flow(self, request):
        request.headers["Authorization"] = f"Bearer {self.token}"
        if (yield request).status_code == 401:
            self.token = (yield httpx.Request("POST", request.url.copy_with(path="/token",
            query=None))).json()["access_token"]
            request.headers["Authorization"] = f"Bearer {self.token}"
            yield request
"""
RENEWING = {
    "oauth2": '{ oauth2 = { token_url = "/token", client_id = "me", client_secret = "${TOKEN}" } }',
    "command": f'{{ command = [{json.dumps(sys.executable)}, "fetch.py", "${{URL}}/token"] }}',
    "auth": '{ auth = "auth.py:Renewing" }',
}


@pytest.mark.parametrize("way", RENEWING)
def test_an_expired_token_is_renewed_and_a_bad_one_is_not(tmp_path, way):
    (tmp_path / "fetch.py").write_text(FETCH)
    (tmp_path / "auth.py").write_text(AUTH)
    text = TARGET.replace(OWNER, f"owner = {RENEWING[way]}").replace(
        '"ietf"', '{ extends = "ietf", errors.key = "body.error" }'
    )
    with notes(Expiring) as server:
        report = server.judge(tmp_path, text, only=["idempotency.repeat", "errors.bad_token"], concurrency=1)
    assert (having(report, "pass"), server.notes) == ({"idempotency.repeat", "errors.bad_token"}, {})
    assert sum(path == "/token" for _, path, _ in server.seen) > 3


def test_oauth2_against_the_reference_server(reference):
    def use_oauth2(document):
        for name, caller in document["callers"].items():
            grant = {"token_url": "/oauth/token", "client_id": name, "client_secret": caller.pop("bearer")}
            caller["oauth2"] = grant | {"send": "basic" if name == "peer" else "form"}

    assert (
        reference.judge(use_oauth2, only=["errors.bad_token", "idempotency.other_caller"]).verdict == "pass"
    )


def test_an_outsider_whose_token_is_rejected_proves_nothing(reference):
    report = reference.judge(
        lambda document: document["callers"]["outsider"].update(bearer="expired"), only=["masking"]
    )
    assert (report.verdict, having(report, "pass")) == ("incomplete", set())


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        ('ca = "ca.pem"\ncert = "client.pem"', "pass"),
        ('ca = "ca.pem"', "incomplete"),
        ('cert = "client.pem"', "incomplete"),
    ],
)
def test_a_private_ca_and_a_client_certificate(tmp_path, settings, verdict):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    with notes(tls=context) as server:
        selection = ["idempotency.race", "retry.lost_response", "retry.cut_request"]
        report = server.judge(tmp_path, f"{TARGET}[tls]\n{settings}", only=selection, depth="quick")
    assert (report.verdict, server.notes) == (verdict, {})


def test_a_missing_certificate_file_is_a_wrong_setting(tmp_path):
    with notes() as server, pytest.raises(TargetError, match=r"tls\.ca"):
        server.judge(tmp_path, f'{TARGET}[tls]\nca = "absent.pem"')


@pytest.mark.parametrize("lure", ["redirect", "link"])
def test_credentials_are_not_taken_to_another_origin(tmp_path, lure):
    with notes() as elsewhere:

        class Handler(Notes):
            def intercept(self):
                if (self.command, self.route) != ("GET", "/notes"):
                    return False
                if lure == "redirect":
                    return self.reply(307, {}, {"Location": f"{elsewhere.url}/notes"})
                return self.reply(200, {"items": []}, {"Link": f'<{elsewhere.url}/notes>; rel="next"'})

        with notes(Handler) as server:
            report = server.judge(tmp_path, only=["idempotency.repeat"])
    assert (report.verdict, elsewhere.seen, server.notes) == ("incomplete", [], {})


def encodings(value):
    raw = value.encode()
    wrapped = [base64.b64encode(b"x" * shift + raw + b"yyy").decode()[4:-8] for shift in range(3)]
    return [value, quote(value, safe=""), json.dumps(value).replace("/", "\\/")[1:-1], raw.hex(), *wrapped]


PLANTED = {
    "PASSWORD": "p4ss wörd&Xy93=kQ7",
    "QUERY": "qK7/w+Zr55Tt10aa",
    "ADMIN": "adm-99Fq2LLx7Ww1",
    "DB": "d8#Kk2wwPl01xZ",
}
SECRET = "issued+Secret/5Hh2Pq0Zx"


class Echoes(Notes):
    """Shows all that it is sent, plainly and encoded, and every secret that it knows."""

    def authorized(self):
        return True

    def create(self):
        status, note = super().create()
        return status, note | {"key": SECRET}

    def reply(self, status, body, headers=None):
        known = [form for value in (TOKEN, *PLANTED.values()) for form in encodings(value)]
        echo = {
            "headers": dict(self.headers),
            "path": self.path,
            "known": known,
            "password": "someone-elses-1",
        }
        repeated = self.command == "POST" and len(self.server.seen) > 8
        if self.server.mood == "crashes" and repeated:
            self.wfile.write(f"HTTP/1.1 {TOKEN} {PLANTED['QUERY']}\r\n\r\n".encode())
            return True
        if self.server.mood == "rejects":
            status = 401
        extra = (
            {"id": uuid.uuid4().hex, "again": encodings(SECRET)}
            if self.server.mood == "fails" and repeated
            else {}
        )
        return super().reply(
            status, echo | body | extra, {"X-Echo": TOKEN, "Set-Cookie": "sid=cookie-secret-77"}
        )


@pytest.mark.parametrize(("mood", "exit_code"), [("passes", 0), ("fails", 1), ("crashes", 3), ("rejects", 3)])
def test_no_output_holds_a_credential_or_a_secret(tmp_path, mood, exit_code):
    owner = """
        owner.basic = ["ana", "${PASSWORD}"]
        owner.query = { k = "${QUERY}" }
        owner.headers = { X-Key = "${TOKEN}" }
    """
    text = (
        TARGET.replace(OWNER, owner) + 'secret = "body.key"\n[controls.restart]\ncommand = ["x", "${ADMIN}"]'
    )
    text = text.replace('text = "{text}"', 'text = "{text}", pw = "${DB}"')
    with notes(Echoes) as server:
        server.mood = mood
        target = server.write_target(tmp_path, text)
        done = conformance(
            "run", target, "--only=idempotency.repeat", cwd=tmp_path, env=server.variables | PLANTED
        )
    files = [path.read_text(encoding="utf-8") for path in tmp_path.rglob("*") if path.is_file()]
    everything = "\n".join([done.stdout, done.stderr, *files])
    basic = base64.b64encode(f"ana:{PLANTED['PASSWORD']}".encode()).decode()
    forbidden = [form for value in (TOKEN, SECRET, *PLANTED.values()) for form in encodings(value)]
    assert (done.returncode, len(files) > 4) == (exit_code, True)
    assert [
        form for form in (*forbidden, basic, "someone-elses-1", "cookie-secret-77") if form in everything
    ] == []
    if mood == "fails":
        sent = saved_report(tmp_path)["results"][0]["finding"]["exchanges"][0]["request_headers"]
        assert (sent["authorization"], sent["x-key"]) == ("Basic ‹OWNER_BASIC›", "‹TOKEN›")


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    secret=st.text(st.characters(codec="utf-8", categories=["L", "N", "P"]), min_size=16, max_size=40),
    around=st.text(max_size=9),
)
def test_any_credential_is_hidden_in_any_encoding(secret, around):
    redactor = Redactor()
    redactor.add_credential(secret)
    for form in encodings(secret):
        assert form not in redactor.text(around + form + around)


@pytest.mark.parametrize(
    ("query", "nonce", "at", "signature"),
    [
        (
            {"Action": "DescribeRegions", "Format": "XML"},
            "3ee8c1b8-83d3-44af-a94f-4e0ad82fd6cf",
            1456231584,
            "OLeaidS1JvxuMvnyHOwuJ+uX5qY=",
        ),
        (
            {"Action": "DescribeDedicatedHosts", "Format": "JSON", "RegionId": "cn-beijing"},
            "edb2b34af0af9a6d14deaf7c1a5315eb",
            1678696470,
            "9NaGiOspFP5UPcwX8Iwt2YJXXuk=",
        ),
    ],
)
def test_v1_signature_matches_the_vendors_examples(query, nonce, at, signature):
    request = Request("GET", "/").with_query(query | {"Version": "2014-05-26"})
    signed = alibaba.SignatureV1().sign(request, Stamp("testid", "testsecret", nonce, at, "", "/"))
    assert dict(signed.query)["Signature"] == signature


def test_v3_signature_matches_the_vendors_example():
    image = "win2019_1809_x64_dtc_zh-cn_40G_alibase_20230811.vhd"
    query = {"Action": "RunInstances", "Version": "2014-05-26", "ImageId": image, "RegionId": "cn-shanghai"}
    keys = ("YourAccessKeyId", "YourAccessKeySecret")
    stamp = Stamp(*keys, "3156853299f313e23d1673dc12e1703d", 1698315752, "ecs.cn-shanghai.aliyuncs.com", "/")
    signed = alibaba.SignatureV3().sign(Request("POST", "/").with_query(query), stamp)
    assert signed.headers["authorization"].endswith(
        "=06563a9e1b43f5dfe96b81484da74bceab24a1d853912eee15083a6f0f3283c0"
    )
