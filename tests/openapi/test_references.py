"""Following the references of a document."""

import json
import re
from pathlib import Path

import pytest

import conformance
from conformance.openapi import references
from conformance.openapi.document import DocumentError, load
from conformance.openapi.endpoints import describe
from conformance.openapi.schemas import Schema
from tests.suites.openapi.shop import TEXT, document, operation

pytestmark = pytest.mark.unit

HOME = "http://api.invalid/docs/"


def loaded(reference, files, **more):
    """A document whose one body is the reference, and the addresses that were asked for."""
    paths = {"/things": {"post": operation(body={"$ref": reference}), "get": operation()}}
    files, asked = files | {"api": document(paths, **more)}, []

    def fetch(address):
        asked.append(address)
        return json.dumps(files[address.removeprefix(HOME)]).encode()

    return load(HOME + "api", fetch), asked


def body_of(read):
    return Schema(describe(read).endpoints[0].described.bodies[0].schema)


def test_a_reference_is_relative_to_its_own_file_and_may_lead_back():
    members = {"again": {"$ref": "#/a~1b"}, "near": {"$ref": "two#/0"}, "back": {"$ref": "../api#/x-flag"}}
    files = {"in/one": {"a/b": {"type": "object", "properties": members}}, "in/two": [TEXT]}
    read, asked = loaded("in/one#/a~1b", files, **{"x-flag": {"type": "boolean"}})
    types = {name: each.type for name, each in body_of(read).properties.items()}
    assert types == {"again": "object", "near": "string", "back": "boolean"}
    assert asked == [HOME + name for name in ("api", "in/one", "in/two")]


@pytest.mark.parametrize(
    "address",
    ["https://api.invalid/x", "http://api.invalid:81/x", "//other.invalid/x", "file:///x", "urn:example:x"],
)
def test_another_origin_is_not_asked_even_from_a_further_file(address):
    read, asked = loaded("one", {"one": {"properties": {"far": {"$ref": address}}}})
    assert (len(asked), len(read.unfollowed)) == (2, 1)
    assert body_of(read).properties["far"].type is None


@pytest.mark.parametrize("reference", ["one#/gone", "one#/list/x", "one#/list/0/x", "one#anchor", "http://["])
def test_a_broken_reference_to_a_file_counts_as_a_broken_local_one(reference):
    def usable(reference):
        description = describe(loaded(reference, {"one": {"list": [1]}})[0])
        return {str(each): each.described.bodies for each in description.endpoints}

    assert usable(reference) == usable("#/gone")
    assert "GET /things" in usable(reference)


@pytest.mark.parametrize(("limit", "message"), [("MAX_FILES", "100 files"), ("MAX_VALUES", "100 values")])
def test_a_long_chain_of_files_meets_a_limit(monkeypatch, limit, message):
    monkeypatch.setattr(references, limit, 100)
    with pytest.raises(DocumentError, match=message):
        loaded("0", {str(number): {"$ref": str(number + 1)} for number in range(200)})


def test_one_module_imports_schemathesis():
    sources = Path(conformance.__file__).parent.rglob("*.py")
    importing = re.compile(r"^\s*(from|import) schemathesis\b", re.M)
    users = [path.name for path in sources if importing.search(path.read_text(encoding="utf-8"))]
    assert users == ["schemathesis_adapter.py"]


DOG = {"type": "object", "properties": {"name": TEXT}}
MAPPED = {"discriminator": {"propertyName": "name", "mapping": {"dog": "Pets.Dog"}}}


@pytest.mark.parametrize(
    ("reference", "more"),
    [
        ("dog", {"$id": "dog"}),
        ("#Dog", {"$anchor": "Dog"}),
        ("#/components/schemas/Pets.Dog", MAPPED),
        ("#/components/schemas/Pets.Dog", {"example": {"owner": {"$ref": "../Users/7"}}}),
    ],
)
def test_what_only_looks_like_another_file_is_not_fetched(reference, more):
    read, asked = loaded(reference, {}, components={"schemas": {"Pets.Dog": DOG | more}})
    assert (list(body_of(read).properties), asked) == (["name"], [HOME + "api"])


def test_a_document_may_have_thousands_of_files():
    files = {f"part{number}": TEXT for number in range(5000)}
    files["whole"] = {"type": "object", "properties": {name: {"$ref": name} for name in files}}
    assert len(loaded("whole", files)[1]) == 5002
