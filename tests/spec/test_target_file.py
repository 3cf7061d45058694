"""Target files as people write and save them."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.driver.identifiers import absent_like
from conformance.history import bodies
from conformance.history.messages import Request
from conformance.spec import loading
from conformance.spec.placeholders import escape, fill_text
from conformance.spec.selectors import select
from tests.mocks import TARGET, TOKEN, Notes, notes
from tests.support import conformance

DOCS = Path(__file__).parents[2] / "docs"
VARIABLES = {"URL": "http://127.0.0.1:1", "TOKEN": TOKEN}


def load(tmp_path, content, variables=VARIABLES):
    path = tmp_path / "target.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return loading.read(path, variables).target()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"ietf"', '"ietf', "not valid TOML"),
        ('"ietf"', "\u201cietf\u201d", "typographic quotes"),
        ('"ietf"', '"ieft"', "contract: 'ieft' is not a built-in contract"),
        (
            '"ietf"',
            '{ extends = "ietf", idempotency.requried = true }',
            "contract.idempotency.requried: unknown setting; did you mean required?",
        ),
        ('"ietf"', '{ extends = "ietf", refusals.notfound = { status = 404 } }', "did you mean not_found?"),
        ('"ietf"', '{ extends = "ietf", areas = ["versions"] }', "needs versions.read"),
        ('"ietf"', '{ extends = "ietf", errors = 7 }', "contract.errors: this must be a table"),
        ("base_url", "baseurl", "baseurl: unknown setting; did you mean base_url?"),
        ("${URL}", "${OTHER}", "base_url: the environment variable OTHER is not set"),
        ("${URL}", "example.test", "base_url: write an address that starts with"),
        ("${URL}", "http://127.0.0.1:port", "base_url: "),
        ("${URL}", "http://me:hunter22@127.0.0.1", "base_url: the address cannot hold credentials"),
        ("${TOKEN}", "${TOKEN", "callers.owner.bearer: write a variable as"),
        ("${TOKEN}", "hunter22\\nX: y", "callers.owner.bearer: a header cannot hold a line break"),
        ("owner =", "onwer =", "callers.onwer: unknown name; did you mean owner?"),
        ('"body.id"', '"body..id"', "resources.note.id: 'body..id' is not a JMESPath expression"),
        ('"body.id"', '"id"', "resources.note.id: 'id' must start from body"),
        ('"body.id"', '"headers.Location"', "lower case"),
        ('"body.id"', '"headers.x-id"', "quote a name that has a hyphen"),
        (
            "{text}",
            "{txet}",
            "resources.note.create.json.text: unknown placeholder {txet}; did you mean text?",
        ),
        ("{text}", "{integer:9..1}", "write the bounds"),
        ('name = "{marker}", text', 'name = "fixed", text', "resources.note.create: this must hold {marker}"),
        ('"DELETE /notes/{id}"', '"DELETE /notes"', "resources.note.delete: this must name its object"),
        ('"GET /notes/{id}"', '"/notes/{id}"', "resources.note.read: write a method and a path"),
        ('"GET /notes/{id}"', '"GET http://127.0.0.2/{id}"', "not a whole address"),
        ('id = "body.id"', 'id = "body.id"\nbase_url = "x"', "does not belong in this table"),
        (
            "[resources",
            'peer = { bearer = "${TOKEN}" }\n[resources',
            "callers.peer: these are the credentials of owner",
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_setting(tmp_path, old, new, message):
    with pytest.raises(loading.TargetError) as raised:
        load(tmp_path, TARGET.replace(old, new, 1))
    assert message in str(raised.value)
    assert str(raised.value).startswith(str(tmp_path / "target.toml"))
    assert "hunter22" not in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TARGET.encode("utf-16"), "save it as UTF-8"),
        (b"#" * (3 << 20), "2 MiB"),
        (b"a = " + b"[" * 5000, "nested"),
        (b"", "required"),
    ],
    ids=["utf-16", "huge", "deep", "empty"],
)
def test_an_unusable_file_is_a_message(tmp_path, content, message):
    with pytest.raises(loading.TargetError, match=message):
        load(tmp_path, content)


def test_a_file_saved_on_windows_works_under_a_prefix(tmp_path):
    class Prefixed(Notes):
        prefix = "/api/v%C3%A9"

    folder = tmp_path / "mes données"
    folder.mkdir()
    text = 'name = "Société"' + TARGET.replace("${URL}", "${ORIGIN}/api/vé/")
    (folder / "ma cible.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with notes(Prefixed) as server:
        variables = {"ORIGIN": server.url.removesuffix(Prefixed.prefix), "TOKEN": f"{TOKEN}\r\n"}
        done = conformance(
            "run", folder / "ma cible.toml", "--only=idempotency.repeat", cwd=tmp_path, env=variables
        )
    assert done.returncode == 0
    assert all(path.startswith("/api/v%C3%A9/notes") for _, path, _ in server.seen)


def test_a_misspelt_skip_exits_2(tmp_path):
    with notes() as server:
        target = server.write_target(tmp_path, TARGET + '[skip]\nretry.outtage = "why"')
        done = conformance("run", target, cwd=tmp_path, env=server.variables)
    assert (done.returncode, server.seen, "did you mean retry.outage" in done.stderr) == (2, [], True)


@pytest.mark.parametrize("page", ["target-file.md", "first-target.md"])
def test_whole_target_files_in_the_docs_load(tmp_path, page):
    blocks = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    whole = next(block for block in blocks if "base_url" in block)
    variables = {name: f"http://{name}.test" for name in re.findall(r"\$\{(\w+)", whole)}
    discovered = "" if "contract" in whole else 'contract = "ietf"\n'
    assert load(tmp_path, discovered + whole, variables).resources


def test_an_override_replaces_one_setting_and_a_whole_refusal(tmp_path):
    contract = '{ extends = "apinizer", errors.key = "body.code", refusals.not_found = { status = 403 } }'
    target = load(tmp_path, TARGET.replace('"ietf"', contract))
    assert (target.contract.errors.key, target.contract.errors.message) == ("body.code", "body.message")
    assert (str(target.contract.refusals["not_found"]), str(target.contract.refusals["unavailable"])) == (
        "403",
        "503 temporarilyUnavailable",
    )


def test_an_id_from_a_server_stays_inside_its_path_segment(tmp_path):
    read = load(tmp_path, TARGET).resources["note"].read
    assert Request.of(read, {"id": "../a b?c#d%"}).path == "/notes/..%2Fa%20b%3Fc%23d%25"


@settings(max_examples=200, derandomize=True, database=None)
@given(st.text("{}ab:", max_size=12))
def test_text_from_the_environment_is_never_a_placeholder(text):
    assert fill_text(escape(text), {}) == text


def test_xml_is_selected_with_or_without_its_root_and_one_item_is_a_list():
    document = {"body": bodies.parse(b'<r:R xmlns:r="x"><Items><Item><Id>7</Id></Item></Items></r:R>')}
    assert [select(each, document) for each in ("body.Items.Item[0].Id", "body.R.Items.Item[].Id")] == [
        "7",
        ["7"],
    ]


@pytest.mark.parametrize(
    ("real", "shape"),
    [
        (7, r"\d{10}"),
        ("px-12", r"px-\d{10}"),
        ("i-0abc1234def567890", r"i-[0-9a-f]{17}"),
        ("123e4567-e89b-42d3-a456-426655440000", r"[0-9a-f-]{36}"),
        ("demo", "cf1111110000002"),
        ("api-cf1111110000001", "api-cf1111110000002"),
    ],
)
def test_an_absent_id_is_well_formed_and_no_neighbour(real, shape):
    absent = absent_like(real, "cf1111110000002")
    assert (type(absent), absent != real, bool(re.fullmatch(shape, str(absent)))) == (type(real), True, True)
