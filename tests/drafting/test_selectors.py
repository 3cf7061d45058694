"""A draft finds keys under any usual name, and the selectors of the object itself."""

import tomllib

import pytest

from conformance.drafting.draft import draft
from conformance.openapi.document import Document
from tests.suites.openapi.shop import TEXT, content, document, operation

pytestmark = pytest.mark.unit


def having(**members):
    return {"type": "object", "properties": members}


THING = having(id=TEXT, name=TEXT)


def answering(schema, status="200", **more):
    return operation(**more) | {"responses": {status: {"description": "ok", **content(schema)}}}


def drafted(paths, **top):
    text = draft(Document(document(paths) | top), "api.json", "http://127.0.0.1:9", None, ["thing"]).text
    return tomllib.loads(text)


def things(create, parameter="id", listing=None):
    listed = {"get": answering(listing)} if listing else {}
    return {
        "/things": {"post": create} | listed,
        f"/things/{{{parameter}}}": {"get": operation(), "delete": operation()},
    }


@pytest.mark.parametrize("name", ["idempotency_key", "ClientToken", "requestId"])
def test_a_key_in_the_body_is_placed(name):
    found = drafted(things(answering(THING, "201", body=having(name=TEXT, **{name: TEXT}))))
    assert found["resources"]["thing"]["create"]["json"][name] == "{key}"
    assert "idempotency" in found["contract"]


@pytest.mark.parametrize(("header", "is_key"), [("Acme-Request-Id", True), ("X-Request-Id", False)])
def test_a_key_under_a_vendors_name_goes_into_the_contract(header, is_key):
    found = drafted(things(answering(THING, "201", body=THING, header=[header])))
    assert found.get("contract", {}).get("idempotency", {}).get("key") == (
        {"header": header} if is_key else None
    )


@pytest.mark.parametrize(
    ("answer", "parameter", "selector"),
    [
        (having(balance=having(thing=TEXT), id=TEXT), "thing", "body.id"),
        (having(commit=having(id=TEXT), name=TEXT), "thing", "body.name"),
        (having(ok=TEXT, data=THING, owner=THING), "id", "body.data.id"),
    ],
)
def test_the_id_is_never_that_of_a_nested_object(answer, parameter, selector):
    found = drafted(things(answering(answer, "201", body=having(title=TEXT)), parameter))
    assert found["resources"]["thing"]["id"] == selector


def test_the_items_are_the_collections_own():
    page = having(
        addresses={"type": "array", "items": having(city=TEXT)}, things={"type": "array", "items": THING}
    )
    found = drafted(things(answering(THING, "201", body=THING), listing=page))
    assert found["resources"]["thing"]["list"]["items"] == "body.things"


def test_a_create_at_an_address_of_its_own_is_found():
    named = operation(body=having(thingName=TEXT))
    paths = {
        "/things/search": {"post": operation(body=having(query=TEXT))},
        "/things/url": {"post": named, "put": named},
        "/things/{thingName}": {"get": operation(), "delete": operation()},
    }
    thing = drafted(paths)["resources"]["thing"]
    assert thing["create"] == {"request": "POST /things/url", "json": {"thingName": "{marker}"}}
    assert thing["delete"] == "DELETE /things/{id}"


@pytest.mark.parametrize(
    ("own", "path"), [(None, "/v1/things"), ("/v2", "/v2/things"), ("./v3", "/v3/things")]
)
def test_the_servers_of_a_path_go_before_the_documents(own, path):
    paths = things(answering(THING, "201", body=THING))
    paths = {name: item | ({"servers": [{"url": own}]} if own else {}) for name, item in paths.items()}
    assert (
        drafted(paths, servers=[{"url": "/v1"}])["resources"]["thing"]["create"]["request"] == f"POST {path}"
    )
