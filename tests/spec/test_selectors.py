"""What selectors rely on in jmespath. Run this before widening its range in pyproject.toml."""

import pytest
from pydantic import TypeAdapter, ValidationError

from conformance.spec.selectors import Selector, field_names, plain_path, select

pytestmark = pytest.mark.unit
ITEM = {"id": "a", "size": 2}


@pytest.mark.parametrize("items", [[ITEM], ITEM], ids=["list", "lone table"])
@pytest.mark.parametrize(
    ("expression", "selected"),
    [
        ("body.items[0].id", "a"),
        ("body.items[-1].id", "a"),
        ("body.items[1]", None),
        ("body.items[*].id", ["a"]),
        ("body.items[].id", ["a"]),
        ("body.items[?size > `1`].id", ["a"]),
        ("body.items[?size > `2`].id", []),
        ("body.items | [0].id", "a"),
        ("length(body.items[*])", 1),
        ("body.items[*].{name: id}", [{"name": "a"}]),
    ],
)
def test_a_lone_table_counts_as_a_list_of_one(expression, selected, items):
    assert select(expression, {"body": {"items": items}}) == selected


@pytest.mark.parametrize(
    ("expression", "body", "selected"),
    [
        ("body.id", ITEM, "a"),
        ("body.*", ITEM, ["a", 2]),
        ("body[1:]", [1, 2, 3], [2, 3]),
        ("body[]", [[1], [2]], [1, 2]),
        ("last_segment(body)", "https://api.test/things/a%20b/?page=2", "a b"),
        ("body.id", "text", None),
        ("body[0]", "text", None),
        ("body[*]", 7, None),
        ("last_segment(body)", 7, None),
        ("length(body)", None, None),
        ("body > `1`", "text", None),
    ],
)
def test_a_value_is_selected_and_another_shape_gives_none(expression, body, selected):
    assert select(expression, {"body": body}) == selected


@pytest.mark.parametrize(
    ("expression", "path", "names"),
    [
        ("body", ["body"], ["body"]),
        ("body.a.b.c", ["body", "a", "b", "c"], ["body", "a", "b", "c"]),
        ('headers."x-id"', ["headers", "x-id"], ["headers", "x-id"]),
        ("body.a[0].b", None, ["body", "a", "b"]),
        ("body.a[1:2]", None, ["body", "a"]),
        ("body.a[?b == 'c'].d", None, ["body", "a", "d", "b"]),
        ("body.{x: a} || status", None, ["body", "a", "status"]),
        ("last_segment(headers.location)", None, ["headers", "location"]),
    ],
)
def test_fields_are_read_from_the_syntax_tree(expression, path, names):
    assert (plain_path(expression), field_names(expression)) == (path, names)
    assert TypeAdapter(Selector).validate_python(expression) == expression


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("", "not a JMESPath expression"),
        ("body.", "not a JMESPath expression"),
        ("headers.x-id", "quote a name that has a hyphen"),
        ("body[?lenght(a)]", "unknown function lenght"),
        ("id", "must start from body"),
        ("headers.Location", "write location"),
    ],
)
def test_a_mistake_is_named(expression, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TypeAdapter(Selector).validate_python(expression)
