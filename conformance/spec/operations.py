"""Operations: the requests and commands that a target file describes."""

import copy
import re
from functools import cached_property, reduce
from itertools import takewhile
from operator import getitem
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, GetJsonSchemaHandler, JsonValue, field_validator, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from conformance.spec.contract import HEADER_NAME, Carrier, RefusalName, Table
from conformance.spec.placeholders import DRAWN, Location, Slot, slots
from conformance.spec.selectors import ItemSelector, Selector

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# All that IANA's registry of methods marks as safe.
READING_METHODS = (*SAFE_METHODS, "PROPFIND", "QUERY", "REPORT", "SEARCH", "TRACE")
CallerName = Literal["owner", "peer", "reader", "outsider"]
Scalar = str | bool | int | float


def header_text(value: str) -> str:
    # A secret read from a file often ends in a line break, which no header can hold.
    value = value.strip()
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise ValueError("a header cannot hold a line break or a control character")
    return value


def _check_headers(headers: dict[str, str | int]) -> dict[str, str | int]:
    for name in headers:
        if not HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a header name")
    return {name: header_text(str(value)) for name, value in headers.items()}


Headers = Annotated[dict[str, str | int], AfterValidator(_check_headers)]
Fields = dict[str, Scalar | list[Scalar]]


class File(Table):
    """One part of a multipart body."""

    content: str
    filename: str | None = None
    type: str | None = None


class Parts(Table):
    """What a request carries beside its method and path."""

    json_body: JsonValue = Field(None, alias="json")
    form: Fields | None = None
    multipart: dict[str, Scalar | File] | None = None
    body: str | None = None
    query: Fields | None = None
    headers: Headers | None = None

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if sum(part is not None for part in (self.json_body, self.form, self.multipart, self.body)) > 1:
            raise ValueError("give only one of json, form, multipart and body")
        return self

    @cached_property
    def templates(self) -> dict[str, Any]:
        """The parts that are given, under their names in the file."""
        given: dict[str, Any] = {"json": self.json_body, "form": self.form, "body": self.body}
        given |= {"query": self.query, "headers": self.headers}
        given |= self.model_dump(include={"multipart"}, exclude_none=True)
        return {name: part for name, part in given.items() if part is not None}

    @cached_property
    def slots(self) -> list[Slot]:
        return slots(self.templates)

    @cached_property
    def drawn(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.name in DRAWN]

    @property
    def has_body(self) -> bool:
        return any(name in self.templates for name in ("json", "form", "multipart", "body"))

    def has_room_for(self, carrier: Carrier) -> bool:
        """Whether it has the kind of body that the carrier names, if it names one."""
        if carrier.form:
            return self.form is not None or self.multipart is not None
        return isinstance(self.json_body, dict) or not carrier.json_path

    def uses(self, name: str) -> bool:
        return any(slot.name == name for slot in self.slots)


class RequestTemplate(Parts):
    """Written as a table, or as "METHOD /path" alone."""

    request: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_line(cls, given: Any) -> Any:
        return {"request": given} if isinstance(given, str) else given

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string"}, handler(schema)]}

    @field_validator("request")
    @classmethod
    def _method_and_path(cls, line: str) -> str:
        method, address = [*line.split(None, 1), "", ""][:2]
        if not (
            re.fullmatch("[A-Za-z][A-Za-z-]*", method) and address.startswith(("/", "http://", "https://"))
        ):
            raise ValueError('write a method and a path, as in "GET /things/{id}"')
        for usual in METHODS:
            if usual != method.upper() and sorted(usual) == sorted(method.upper()):
                raise ValueError(f"there is no method {method}; did you mean {usual}?")
        return f"{method.upper()} {address.strip()}"

    @cached_property
    def method(self) -> str:
        return self.request.partition(" ")[0]

    @cached_property
    def path(self) -> str:
        return self.request.partition(" ")[2]

    @cached_property
    def templates(self) -> dict[str, Any]:
        return {"path": self.path} | super().templates


class Operation(RequestTemplate):
    """A request to the target."""

    request: str

    @model_validator(mode="after")
    def _stays_on_target(self) -> Self:
        if not self.path.startswith("/"):
            raise ValueError("give a path, which is joined to base_url, and not a whole address")
        return self

    def replacing(self, parts: Parts) -> "Operation":
        """This operation with the given parts in place of its own."""
        own = {name: part for name, part in self.templates.items() if name != "path"}
        if parts.has_body:
            own = {name: part for name, part in own.items() if name in ("query", "headers")}
        return Operation.model_validate(own | parts.templates | {"request": self.request})


class UpdateOperation(Operation):
    merges: bool = False
    """Members that an update leaves out stay as they are, so each can be sent alone."""
    sends_back: Selector | None = None
    """Selects from a read the JSON that the update must send back, with its own `json` laid over it."""

    @model_validator(mode="after")
    def _sends_back_json(self) -> Self:
        if self.sends_back and (self.merges or not isinstance(self.json_body, dict)):
            raise ValueError("sends_back needs a json table of the members to change, and rules out merges")
        return self

    @cached_property
    def members(self) -> list[Location]:
        """The outermost parts of the request that hold different drawn values."""
        places = list(dict.fromkeys(slot.location for slot in self.drawn if slot.location != ("path",)))
        shared = len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*places, strict=False))))
        members = dict.fromkeys(place[: max(2, shared + 1)] for place in places)
        return [each for each in members if len(each) > 1 and all(isinstance(step, str) for step in each)]

    def with_only(self, member: Location) -> Operation:
        """Without the other members. What holds no drawn value stays."""
        parts = copy.deepcopy({name: part for name, part in self.templates.items() if name != "path"})
        for *tables, name in (other for other in self.members if other != member):
            del reduce(getitem, tables, parts)[name]  # type: ignore[arg-type]
        return Operation.model_validate(parts | {"request": self.request})


class NamedAction(Operation):
    """Something else that can be done to an object, such as a debit."""

    effect: Selector | None = None
    """In the resource's read: it changes each time the action takes effect."""
    keyed: bool = True
    secret: Selector | None = None
    """Selects a value that the answer shows once."""


class ListOperation(Operation):
    items: Selector = "body"
    id: ItemSelector | None = None
    """The id within one item, where it is not found under the resource's own selector."""
    next: Selector | None = None
    """The next page's address or, with `cursor`, its token."""
    cursor: Carrier | None = None
    page: Carrier | None = None
    """Carries a page number, which rises until a page is empty."""
    first_page: int = Field(1, ge=0, le=1)
    offset: Carrier | None = None
    """Carries the number of items already read."""
    lag: float = Field(0, ge=0, le=600)
    """Seconds by which the list may trail a write, if more than the suite observes."""

    @property
    def is_paged(self) -> bool:
        return bool(self.next or self.page or self.offset)

    @model_validator(mode="after")
    def _one_way_to_page(self) -> Self:
        if self.cursor and not self.next:
            raise ValueError("cursor needs next, the selector of the next page's token")
        if sum(way is not None for way in (self.next, self.page, self.offset)) > 1:
            raise ValueError("give only one of next, page and offset")
        return self


class Poll(RequestTemplate):
    """How to follow a write that is answered before its work is done."""

    operation: Selector
    """In the write's answer: the address to ask or, with `request`, the value of {operation}."""
    done: Selector
    failed: Selector | None = None

    @model_validator(mode="after")
    def _names_the_operation(self) -> Self:
        if self.request and not (self.path.startswith("/") and self.uses("operation")):
            raise ValueError('give a path that holds {operation}, as in "GET /operations/{operation}"')
        return self


class DeclaredProbe(Operation):
    """A further request that must be refused."""

    refusal: RefusalName
    caller: CallerName = "owner"


class RequestOrCommand(RequestTemplate):
    command: list[str] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _request_or_command(self) -> Self:
        if bool(self.request) == bool(self.command):
            raise ValueError("give either request or command")
        return self

    @cached_property
    def templates(self) -> dict[str, Any]:
        return {"command": self.command} if self.command else super().templates


class Action(RequestOrCommand):
    """A request or a command that changes the target's state."""

    caller: CallerName | None = None

    @model_validator(mode="after")
    def _credentials_stay_on_target(self) -> Self:
        if self.caller and not self.path.startswith("/"):
            raise ValueError("a caller's credentials go only to a path under base_url")
        return self


class SetupStep(Action):
    """Done once before a run."""

    capture: dict[str, Selector] = {}
    """Values of the answer, usable as placeholders from then on."""
    undo: Action | None = None
    """Done after the run, if this step succeeded."""


class LoginStep(RequestTemplate):
    """One request by which a caller logs in. The cookies that it sets are kept."""

    request: str
    capture: dict[str, Selector] = {}
    """Values of the answer, usable as placeholders in later steps and in the caller's credentials."""
