"""Which operations and inputs the target file lets through, seen from the server."""

import json
import re

import pytest

from conformance.spec.loading import TargetError
from tests.suites.openapi.shop import ITEM, ITEMS, TARGET, TEXT, document, operation, shop_document

NUMBER = {"type": "integer", "minimum": 1, "maximum": 50}
FLAG = {"type": "boolean"}


@pytest.fixture
def describe(judged, tmp_path):
    """Adds operations to the shop's document, or replaces them."""

    def add(paths):
        described = shop_document()
        for path, item in document(paths)["paths"].items():
            described["paths"][path] = described["paths"].get(path, {}) | item
        (tmp_path / "shop.json").write_text(json.dumps(described))

    return add


def with_query(required=False, **schemas):
    parameters = [
        {"name": name, "in": "query", "schema": schema, "required": required}
        for name, schema in schemas.items()
    ]
    return operation() | {"parameters": parameters}


def undeclared(server):
    own = re.compile(r"(GET|POST) /stores/main/items|(GET|PUT|DELETE) /stores/main/items/[^/]+")
    return {line for seen in server.seen if not own.fullmatch(line := f"{seen.method} {seen.path}")}


def test_no_undeclared_operation_is_sent_whatever_it_is_called(server, judged, describe):
    describe({path: {"get": operation()} for path in ("/abmelden", "/x7", ITEMS + "/{id}/vider")})
    assert judged(depth="quick").verdict == "pass"
    assert undeclared(server) == set()


def test_the_lines_in_the_notes_send_what_was_left_out(server, judged):
    notes = judged('[schema]\nread = ["GET /admin/mode"]', depth="quick").results[0].omissions
    lines = re.findall(r"the line (\w+ = \[.*\])", "\n".join(notes))
    assert 'read = ["GET /admin/mode", "GET /reports/{year}", "GET /logout"]' in lines

    notes = judged("\n".join(["[schema]", *lines]), depth="quick").results[0].omissions
    assert not [note for note in notes if note.startswith("not sent")]
    assert {"GET /admin/mode", "GET /logout"} <= undeclared(server)


def test_the_widest_read_pattern_sends_no_write(server, judged):
    judged('[schema]\nread = ["* /*"]\nexclude = ["GET /logout"]', depth="quick")
    assert {line.split()[0] for line in undeclared(server)} == {"GET"}
    assert undeclared(server) & {"GET /admin/mode", "GET /logout"} == {"GET /admin/mode"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('read = ["DELETE /stores/*"]', "schema.read: DELETE is not GET, HEAD or OPTIONS"),
        ('read = ["/logout"]', "schema.read: write a method and a path"),
        ('read = ["GET /logut"]', "schema.read names; did you mean GET /logout"),
        ('read = ["* /stores/{store}"]', "it has no operation"),
        ('write = ["* /stores/*"]', "spell out the method"),
    ],
)
def test_a_wrong_entry_stops_the_run_before_anything_is_sent(server, judged, line, message):
    with pytest.raises(TargetError, match=message):
        judged(f"[schema]\n{line}")
    assert not server.seen


@pytest.mark.parametrize("command", ["leeren", "LEEREN"])
def test_a_generated_id_does_not_spell_an_operation_that_is_left_out(
    server, judged, describe, tmp_path, command
):
    describe({ITEMS + "/leeren": {"get": operation()}})
    described = json.loads((tmp_path / "shop.json").read_text())
    described["paths"][ITEMS + "/{id}"]["parameters"][1]["schema"] = {"enum": ["first", command, "last"]}
    (tmp_path / "shop.json").write_text(json.dumps(described))
    judged()
    names = {seen.path.rpartition("/")[2] for seen in server.seen}
    assert names & {command, "last"} == {"last"}


def test_a_declared_read_takes_a_further_parameter_only_once_it_is_named(server, judged, describe):
    describe({ITEMS: {"get": with_query(tun={"enum": ["zeigen", "leeren"]}, weg=FLAG, size=NUMBER)}})
    notes = judged().results[0].omissions
    assert {name for seen in server.seen for name in seen.query} == {"size"}
    sizes = {size for seen in server.seen for size in seen.query.get("size", [])}
    assert {"0", "51"} <= sizes
    assert not sizes & {str(size) for size in range(1, 51)}
    assert any(f'read = ["GET {ITEMS}"]' in note for note in notes)

    judged(f'[schema]\nread = ["GET {ITEMS}"]')
    assert any(seen.query.get("tun") == ["leeren"] for seen in server.seen)


def test_a_declared_write_varies_only_what_the_target_file_leaves_open(server, judged, describe):
    members = {"besitzer": TEXT, "gesperrt": FLAG, "plan": TEXT, "copies": NUMBER, "size": NUMBER}
    body = ITEM | {"properties": ITEM["properties"] | members}
    describe({ITEMS: {"post": operation(body=body, query=["nach"], header=["X-Als"])}})
    declared = 'gesperrt = false, plan = "{{choice:s|m}}", copies = "{{integer:1..2}}", size = "{{integer}}"'
    target = TARGET.replace('"{{marker}}" }} }}', f'"{{{{marker}}}}", {declared} }}}} }}}}')
    report = judged(target=target, depth="deep")

    creates = [seen for seen in server.seen if seen.method == "POST"]
    assert not [seen for seen in creates if seen.query or "x-als" in seen.headers]
    bodies = [json.loads(seen.body) for seen in creates]
    assert len({repr(body.pop("size", None)) for body in bodies}) > 5
    assert all(body.pop("name").startswith(report.run.id) for body in bodies)
    allowed = [{"gesperrt": False, "plan": plan, "copies": copies} for plan in "sm" for copies in (1, 2)]
    # A free text that the file leaves out is only ever sent empty, which names nothing.
    blanks = [body for body in bodies if body not in allowed]
    assert {value for body in blanks for name, value in body.items() if name not in allowed[0]} == {""}
    assert all({name: body[name] for name in allowed[0]} in allowed for body in blanks)


def test_a_named_write_holds_nothing_that_could_name_an_object(server, judged, describe):
    members = {"ziel": TEXT | {"example": "a"}, "nummer": NUMBER, "alle": FLAG, "store": TEXT}
    members["andere"] = {"type": "array", "items": NUMBER}
    body = {"type": "object", "properties": members, "required": list(members)}
    describe({"/merge": {"post": operation(body=body) | with_query(required=True, von=NUMBER)}})
    run_id = judged('[schema]\nwrite = ["POST /merge"]', depth="deep").run.id

    merges = [seen for seen in server.seen if seen.path == "/merge"]
    assert len({len(seen.body) for seen in merges}) > 1
    for seen in merges:
        sent = json.loads(seen.body)
        assert (sent.keys(), sent["store"]) == ({"ziel", "andere", "store"}, "main")
        assert all(text.startswith(run_id) for text in (sent["ziel"], *sent["andere"], *seen.query["von"]))


def test_a_get_under_write_goes_only_to_objects_of_the_run(server, judged, describe):
    describe({ITEMS + "/{id}/vider": {"get": operation(query=["aussi"])}})
    judged(f'[schema]\nread = ["GET /*"]\nwrite = ["GET {ITEMS}/{{id}}/vider"]')
    commands = [seen for seen in server.seen if seen.path.endswith("vider")]
    assert {(len(seen.path.split("/")[4]), bool(seen.query)) for seen in commands} == {(32, False)}
