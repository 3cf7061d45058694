import asyncio
import base64
import itertools
from urllib.parse import urlencode

import pytest

from conformance.reference.core.front import Front
from conformance.reference.core.keys import Keys
from conformance.reference.management.tokens import Tokens
from tests.reference.drivers import CREDENTIALS, PROXIES, Management

COMPLETED = (409, "operationAlreadyCompleted")
MISMATCH = (409, "idempotencyKeyReused")


@pytest.fixture
def api():
    return Management()


async def test_a_key_makes_one_object(api):
    assert (await api.create("k")).status == 201
    assert (await api.create("k")).refusal == COMPLETED
    assert (await api.create("k", {"name": "k", "limits": {"rps": 1}})).refusal == MISMATCH
    assert (await api.create("k", query={"label": "x"})).refusal == MISMATCH
    assert (await api.create("k", path=CREDENTIALS)).refusal == MISMATCH
    assert await api.count("k") == 1
    assert (await api.create("k", who="peer")).status == 201
    assert (await api.create("K", {"name": "k"})).status == 201


async def test_racing_copies_find_the_key_in_flight(api):
    await api.control("slow_writes", "on")
    answers = await asyncio.gather(*(api.create("k") for _ in range(4)))
    assert [answer.refusal for answer in answers] == [(201, None)] + [(409, "operationInProgress")] * 3
    assert await api.count("k") == 1


async def test_a_key_lasts_a_day_through_a_delete_and_a_restart(api):
    await api.call("DELETE", await api.made("k"))
    await api.control("restart")
    await api.control("advance_clock", seconds=24 * 3600 - 60)
    assert (await api.create("k")).refusal == COMPLETED
    await api.control("advance_clock", seconds=61)
    assert (await api.create("k")).status == 201


async def test_a_write_held_across_a_restart_is_not_a_duplicate(api):
    await api.control("slow_writes", "on")
    held, _, retried = await asyncio.gather(api.create("k"), api.control("restart"), api.create("k"))
    assert (held.status, retried.status, await api.count("k")) == (503, 201, 1)


async def test_an_object_is_not_stored_without_its_key(api, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Keys, "remember", lambda *_: 1 / 0)
        assert (await api.create("k")).refusal == (500, "internalError")
    assert await api.count("k") == 0
    assert (await api.create("k")).status == 201


async def test_a_cut_request_leaves_nothing(api):
    await api.create("k", hang_up="in_body")
    assert (await api.create("k")).status == 201


async def test_a_secret_is_shown_once_and_never_stored(api):
    secret = (await api.create("k", path=CREDENTIALS)).json["secret"]
    for table in ("objects", "keys"):
        assert secret not in str(api.app.server.db.execute(f"SELECT * FROM {table}").fetchall())


@pytest.mark.parametrize(
    ("key", "body", "refusal"),
    [
        (None, {"name": "x"}, (400, "idempotencyKeyMissing")),
        ("k" * 65, {"name": "x"}, (400, "idempotencyKeyInvalid")),
        ("é", {"name": "x"}, (400, "idempotencyKeyInvalid")),
        ("k", b"{", (400, "invalidRequest")),
        ("k", b"[" * 100_000, (400, "invalidRequest")),
        ("k", b"\xff", (400, "invalidRequest")),
        ("k", b"null", (400, "invalidRequest")),
        ("k", {"name": "\ud800"}, (400, "invalidRequest")),
        ("k", {"name": "x", "limits": {"rps": True}}, (400, "invalidRequest")),
        ("k", {"name": "x", "note": "n" * (64 * 1024 + 1)}, (400, "invalidRequest")),
        ("k", b" " * (2**20 + 1), (413, "bodyTooLarge")),
    ],
    ids=range(11),
)
async def test_bad_input_is_refused_in_the_envelope(api, key, body, refusal):
    answer = await api.create(key, body)
    assert answer.refusal == refusal
    assert answer.json["message"]
    assert answer.json["correlationId"] == answer.headers["x-correlation-id"]
    assert await api.count("x") == 0


async def test_a_damaged_token_is_refused(api):
    token = api.token("owner")
    for index in range(len(token)):
        damaged = token[:index] + ("A" if token[index] != "A" else "B") + token[index + 1 :]
        answer = await api.call("GET", PROXIES, headers={"authorization": f"Bearer {damaged}"})
        assert answer.refusal == (401, "invalidToken")
        assert answer.headers["www-authenticate"].startswith("Bearer")


async def test_oauth_tokens_work_until_they_expire(api, monkeypatch):
    async def issue(secret):
        basic = base64.b64encode(f"reader:{secret}".encode()).decode()
        headers = {"content-type": "application/x-www-form-urlencoded", "authorization": f"Basic {basic}"}
        grant = urlencode({"grant_type": "client_credentials"}).encode()
        return (await api.send("POST", "/oauth/token", headers=headers, body=grant)).json

    async def status_with_new_token():
        token = (await issue(api.token("reader")))["access_token"]
        return (await api.call("GET", PROXIES, headers={"authorization": f"Bearer {token}"})).status

    assert (await issue(api.token("owner")))["error"] == "invalid_client"
    assert await status_with_new_token() == 200
    monkeypatch.setattr(Tokens, "lifetime_seconds", -1)
    assert await status_with_new_token() == 401


async def test_hidden_and_absent_look_the_same(api):
    id = (await api.create("k")).id
    for method, child in itertools.product(
        ["GET", "HEAD", "PUT", "POST", "DELETE"], ["", "/history", "/deploy"]
    ):
        seen = set()
        for path in (
            f"{PROXIES}/{id}",
            f"{PROXIES}/px-0",
            f"/projects/other/proxies/{id}",
            "/projects/no/proxies/x",
        ):
            answer = await api.call(method, path + child, b"{", who="outsider", headers={"if-match": '"old"'})
            seen.add(str(answer).replace(answer.headers["x-correlation-id"], ""))
        assert len(seen) == 1
    assert await api.count("k") == 1


@pytest.mark.parametrize(
    ("control", "refusal"),
    [
        ("license_expired", (402, "licenseInvalidOrExpired")),
        ("module_disabled", (403, "licenseModuleNotEnabled")),
        ("api_disabled", (403, "managementApiDisabled")),
        ("unavailable", (503, "temporarilyUnavailable")),
    ],
)
async def test_a_control_refuses_until_it_is_off(api, control, refusal):
    assert (await api.control(control, "on")).json["on"] == [control]
    assert (await api.create("k")).refusal == refusal
    await api.control(control, "off")
    assert (await api.create("k")).status == 201


async def test_controls_need_their_own_token(api):
    assert (await api.call("PUT", "/controls/unavailable", {"on": True})).status == 401
    assert (await api.call("GET", PROXIES)).status == 200


async def test_one_racing_writer_wins(api):
    path = await api.made("k")
    version = (await api.call("GET", path)).headers["etag"]
    await api.control("slow_writes", "on")
    answers = await asyncio.gather(*(api.update(path, note, version) for note in "abc"))
    assert [answer.status for answer in answers] == [200, 412, 412]
    assert (await api.call("GET", path)).json["note"] == "a"
    assert (await api.update(path, "last")).json["note"] == "last"
    assert (await api.update(path, "denied", who="reader")).refusal == (403, "permissionDenied")


async def test_environments_keep_their_configuration_until_they_confirm(api):
    async def running():
        return {name: held["note"] for name, held in (await api.call("GET", f"{path}/applied")).json.items()}

    path = await api.made("k")
    await api.control("environment_down", "on", "prod")
    deployment = (await api.update(path, "new")).json["deployment"]
    assert (deployment["status"], [f["environment"] for f in deployment["failures"]]) == (
        "DEGRADED",
        ["prod"],
    )
    await api.control("environment_down", "off", "prod")
    assert await running() == {"dev": "new", "test": "new", "prod": ""}
    await api.control("environment_slow", "on", "prod")
    assert (await api.call("POST", f"{path}/deploy")).json["deployment"]["status"] == "PENDING"
    assert (await running())["prod"] == ""
    await api.control("environment_slow", "off", "prod")
    assert (await api.call("GET", path)).json["deployment"]["status"] == "SYNCED"
    assert (await running())["prod"] == "new"


async def test_pages_miss_nothing_while_objects_are_deleted(api):
    made = [(await api.create(f"k{number}")).id for number in range(7)]
    seen, query = [], {"limit": 3}
    while query.get("cursor", "") is not None:
        page = (await api.call("GET", PROXIES, query=query)).json
        seen += [item["id"] for item in page["items"]]
        await api.call("DELETE", f"{PROXIES}/{seen[-1]}")
        query["cursor"] = page["nextCursor"]
    assert seen == made


async def test_the_openapi_document_has_every_route_but_the_controls_and_the_edge(api):
    paths = (await api.send("GET", "/openapi.json")).json["paths"]
    documented = {
        (method.upper(), path) for path in paths for method in paths[path] if method != "parameters"
    }
    routes = api.app.server.part(Front).routes()
    served = {
        (method, path)
        for path in routes
        for method in routes[path]
        if not path.startswith(("/controls", "/edge"))
    }
    assert documented == served - {("GET", "/openapi.json")}


async def test_the_ietf_dialect_replays_under_a_quoted_key():
    api = Management("ietf")
    first, repeat = await api.create("k"), await api.create("k")
    assert (repeat.status, repeat.json) == (201, first.json)
    mismatch = await api.create("k", {"name": "other"})
    assert (mismatch.status, mismatch.headers["content-type"]) == (422, "application/problem+json")
    assert (await api.create(None, {"name": "k"})).status == 400
    assert (await api.call("POST", PROXIES, {"name": "k"}, headers={"idempotency-key": "bare"})).status == 400
    assert await api.count("k") == 1
