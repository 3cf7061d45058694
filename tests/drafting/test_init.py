"""`conformance init`, and the reading of documents."""

import json
import re
import tomllib

import pytest
import yaml
from click.testing import CliRunner

from conformance.cli import main
from conformance.options import Options
from conformance.spec import loading
from conformance.suites.standard import standard_plan
from tests.suites.openapi.shop import ERROR, ITEM, TEXT, content, document, operation, shop, shop_document
from tests.support import carried_out, conformance, having, served

BASE = "http://127.0.0.1:9"


def init(*arguments):
    return CliRunner().invoke(main, ["init", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def drafted(tmp_path):
    def draft(described, base_url=BASE, chosen=("thing",)):
        source = tmp_path / "api.json"
        source.write_bytes(described if isinstance(described, bytes) else json.dumps(described).encode())
        return init("--openapi", source, "--base-url", base_url, *(f"--resource={name}" for name in chosen))

    return draft


def settings(done):
    assert done.exit_code == 0, done.output
    return tomllib.loads(done.stdout)


def collection(name="things", body=ITEM, parameter="id", methods=("get", "put", "delete")):
    item = {method: operation(body=body if method == "put" else None) for method in methods}
    return {f"/{name}": {"post": operation(body=body)}, f"/{name}/{{{parameter}}}": item}


def uncommented(text, heading):
    """As an editor would do it, for one table."""
    table = re.search(rf"(?m)^# {re.escape(heading)}\n(.+\n)*", text)[0]
    return text.replace(table, re.sub("(?m)^# ", "", table))


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def test_the_reference_servers_draft_runs_once_it_is_filled_in(tmp_path):
    target = tmp_path / "draft.toml"
    with served() as server:
        chosen = [f"--resource={name}" for name in server.document["resources"]]
        draft = init("--openapi", "/openapi.json", "--base-url", server.url, *chosen).stdout
        assert "legacy" not in tomllib.loads(draft)
        target.write_text(uncommented(draft, "[legacy]"))
        with pytest.raises(loading.TargetError, match="variable OWNER_TOKEN is not set"):
            loading.read(target, {})
        variables = {"OWNER_TOKEN": server.document["callers"]["owner"]["bearer"]}
        with pytest.raises(loading.TargetError, match=r"parents.project: replace this TODO with an existing"):
            loading.read(target, variables).target()
        target.write_text(re.sub('"TODO:.*"', '"demo"', target.read_text()))
        options = Options(seed=1, depth="quick", ledger_dir=str(tmp_path))
        report = carried_out(standard_plan(loading.read(target, variables), options))
    assert not [(r.id, r.reason) for r in report.results if r.outcome in ("fail", "warn", "inconclusive")]
    assert {"errors.legacy", "idempotency.mismatch", "schema.envelope"} <= having(report, "pass")
    assert any(name.startswith("versions.") for name in having(report, "pass"))


def test_the_template_is_valid_once_its_todos_are_replaced(tmp_path):
    target = tmp_path / "draft.toml"
    text = init("--base-url", BASE, "--contract", "ietf").stdout
    target.write_text(re.sub('"TODO:[^"]*"', '"POST /things"', text))
    assert loading.read(target, {"OWNER_TOKEN": "t"}).target().contract.name == "ietf"
    assert settings(init())["base_url"].startswith("TODO:")


def test_swagger_2_with_a_base_path_and_an_api_key(drafted):
    body = {"name": "body", "in": "body", "schema": {"$ref": "#/definitions/Thing"}}
    answers = {"responses": {"200": {"description": "", "schema": {"$ref": "#/definitions/Thing"}}}}
    one = {
        "parameters": [{"name": "id", "in": "path", "required": True, "type": "string"}],
        "delete": answers,
    }
    described = {
        "swagger": "2.0",
        "host": "elsewhere.invalid",
        "basePath": "/v2",
        "securityDefinitions": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
        "definitions": {"Thing": ITEM},
        "paths": {"/things": {"post": answers | {"parameters": [body]}}, "/things/{id}": one},
    }
    done = drafted(described)
    assert "elsewhere" not in done.stdout
    assert settings(done)["callers"] == {"owner": {"headers": {"X-Key": "${OWNER_KEY}"}}}
    assert settings(done)["resources"]["thing"] == {
        "create": {"request": "POST /v2/things", "json": {"name": "{marker}", "note": "{text}"}},
        "id": "body.id",
        "delete": "DELETE /v2/things/{id}",
    }
    assert settings(drafted(described, BASE + "/v2"))["resources"]["thing"]["delete"] == "DELETE /things/{id}"


def test_a_body_holds_what_is_required_and_marks_what_cannot_be_known(drafted):
    members = {
        "title": TEXT,
        "size": {"type": "integer", "minimum": 10},
        "colour": {"enum": ["red", "blue"]},
        "code": {"type": "string", "minLength": 2, "maxLength": 4},
        "halter": TEXT | {"example": "alice"},
        "made": {"type": "string", "readOnly": True},
        "again": {"$ref": "#/components/schemas/Loop"},
    }
    body = {"allOf": [record(members, **members), record(extra=TEXT)]}
    loop = {"allOf": [{"$ref": "#/components/schemas/Loop"}], "type": "object"}
    done = drafted(document(collection(body=body), components={"schemas": {"Loop": loop}}))
    assert settings(done)["resources"]["thing"]["create"]["json"] == {
        "title": "{marker}",
        "size": "TODO: a value for size that the API accepts, such as 10",
        "colour": "red",
        "code": "TODO: a value for code that the API accepts, such as {text:2..4}",
        "halter": "TODO: a value for halter that the API accepts, such as alice",
        "again": {},
    }


def test_an_id_that_is_a_name_is_the_marker(drafted):
    paths = collection("ipGroups", record(name=TEXT), "ipGroupName")
    resource = settings(drafted(document(paths), chosen=["ip_group"]))["resources"]["ip_group"]
    assert resource["unique"]
    assert "id" not in resource


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        (collection("logs", methods=["get"]), "has no delete"),
        (collection("counters", record(start={"type": "integer"})), "no free text"),
        (collection("codes", record(name={"type": "string", "maxLength": 8})), "no free text"),
    ],
)
def test_a_candidate_comes_with_its_drawback(drafted, paths, reason):
    done = drafted(document(paths | collection()))
    assert list(settings(done)["resources"]) == ["thing"]
    assert reason in done.stdout


def test_with_nothing_chosen_a_draft_sends_nothing_and_says_how_to_choose(server, drafted, tmp_path):
    done = drafted(document(collection("reaktoren") | collection()), server.url, chosen=[])
    assert "the candidates are reaktoren, thing" in done.stderr
    (tmp_path / "draft.toml").write_text(done.stdout)
    for command in ("check", "run"):
        refused = conformance(command, "draft.toml", cwd=tmp_path, env={"OWNER_TOKEN": "t"})
        assert refused.returncode == 2
        assert "uncomment a candidate" in refused.stderr
        assert "--resource NAME" in refused.stderr
    assert not server.seen


def test_editing_chooses_as_the_option_does_and_neither_enables_children(drafted):
    described = document(
        collection("reaktoren") | collection() | {"/things/{id}/zuenden": {"get": operation()}}
    )
    edited = uncommented(drafted(described, chosen=[]).stdout, "[resources.thing]")
    done = drafted(described)
    assert tomllib.loads(re.sub("none_chosen = .*", "", edited)) == settings(done)
    assert list(settings(done)["resources"]) == ["thing"]
    assert "children" not in settings(done)["resources"]["thing"]
    assert '# children = ["GET /things/{id}/zuenden"]' in done.stdout


@pytest.mark.parametrize(("name", "hint"), [("things", "did you mean thing?"), ("x", "candidates are thing")])
def test_an_unknown_resource_is_explained(drafted, name, hint):
    done = drafted(document(collection()), chosen=["thing", name])
    assert (done.exit_code, done.stdout) == (2, "")
    assert f"no resource {name!r}" in done.stderr
    assert hint in done.stderr


def test_a_document_without_candidates_asks_for_a_create(drafted):
    done = drafted(document({"/status": {"get": operation()}}), chosen=[])
    assert settings(done)["resources"]["thing"]["create"].startswith("TODO: a request that makes an object")


def test_a_choice_needs_a_document():
    done = init("--resource", "thing")
    assert (done.exit_code, "needs --openapi" in done.stderr) == (2, True)


def test_text_from_the_document_stays_text(drafted, tmp_path):
    hostile = 'x"\n[setup]\x1b ${HOME} {marker} \U0001f600'
    body = record(["name", "kind"], name=TEXT, kind={"enum": [hostile]})
    described = document(collection(body=body) | collection("users", body))
    described["info"]["title"] = hostile
    target = tmp_path / "draft.toml"
    target.write_bytes(drafted(described).stdout_bytes)
    source = loading.read(target, {"OWNER_TOKEN": "t"})
    loaded = source.target()
    assert (loaded.name, loaded.setup, list(source.variables)) == (hostile, [], ["OWNER_TOKEN"])
    assert [slot.field for slot in loaded.resources["thing"].create.slots] == ["name"]


def test_references_are_followed_on_the_same_origin_only(server):
    with shop() as other:
        paths = collection(body={"$ref": "parts.json#/Thing"})
        paths["/things"]["post"]["responses"]["400"] = content({"$ref": f"{other.url}/error.json"})
        paths["/things"]["post"]["requestBody"]["content"]["application/json"]["examples"] = {
            "one": {"externalValue": f"{other.url}/example.json"}
        }
        files = {
            "/api": document(paths, servers=[{"url": other.url}]),
            "/parts.json": {"Thing": ITEM, "E": ERROR},
        }
        server.special = lambda seen: (200, files[seen.path])
        done = init("--openapi", f"{server.url}/api", "--base-url", server.url, "--resource=thing")
    assert settings(done)["resources"]["thing"]["create"]["json"]["name"] == "{marker}"
    assert settings(done)["openapi"] == "/api"
    assert "Not followed" in done.stdout
    assert not other.seen


def test_drafting_from_files_sends_nothing(server, drafted, tmp_path):
    (tmp_path / "thing.yaml").write_text(
        yaml.safe_dump(record(name=TEXT, more={"$ref": f"{server.url}/more"}))
    )
    done = drafted(
        document(collection(body={"$ref": "thing.yaml"}), servers=[{"url": server.url}]), server.url
    )
    assert list(settings(done)["resources"]) == ["thing"]
    assert not server.seen


@pytest.mark.parametrize("dump", [json.dumps, lambda data: yaml.safe_dump(data, sort_keys=False)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_way_in_which_a_document_is_saved_changes_nothing(drafted, dump, encoding):
    saved = dump(shop_document()).replace("\n", "\r\n").encode(encoding)
    assert settings(drafted(saved, chosen=["item"])) == settings(drafted(shop_document(), chosen=["item"]))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"", "not an OpenAPI document"),
        (b"<html><p>Log in</p></html>", "not an OpenAPI document"),
        (b"openapi: 3.0.0\ninfo: {title: caf\xe9}", "save it as UTF-8"),
        (b"openapi: 3.0.0\n\tpaths: {}", "line 2"),
        (b"openapi: 3.0\npaths: {}", "no operation"),
        (b"openapi: 3.0.0\npaths: 7", "not a valid OpenAPI document"),
        (b"openapi: 9.0.0", "not supported"),
        (b"openapi: 3.0.0\npaths: {$ref: gone.yaml}", "gone.yaml: No such file"),
        (b"openapi: 3.0.0\nx: " + b"[" * 500, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_document_is_explained(drafted, saved, message):
    done = drafted(saved)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_document_needs_a_base_url():
    done = init("--openapi", "api.json")
    assert (done.exit_code, "needs --base-url" in done.stderr) == (2, True)
