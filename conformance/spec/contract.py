"""The contract: where things travel and how each refusal looks."""

import re
import string
import tomllib
from functools import cache
from importlib import resources
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from conformance.spec.areas import Area
from conformance.spec.selectors import Selector

BuiltInName = Literal["apinizer", "alibaba", "aws", "ietf", "stripe"]
BUILT_IN = get_args(BuiltInName)
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
PRINTABLE_ASCII = string.digits + string.ascii_letters + string.punctuation + " "

RefusalName = Literal[
    "bad_request",
    "unauthorized",
    "license_expired",
    "module_disabled",
    "api_disabled",
    "permission_denied",
    "not_found",
    "hidden",
    "unknown_parent",
    "unavailable",
    "throttled",
    "key_missing",
    "key_invalid",
    "key_in_flight",
    "key_completed",
    "key_mismatch",
    "stale_version",
    "version_missing",
    "nonce_reused",
    "stale_timestamp",
    "bad_signature",
]
Status = Annotated[int, Field(ge=200, le=599)] | Literal["4xx", "5xx"]


class Table(BaseModel):
    """A TOML table in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


def as_list(value: Any) -> list[Any]:
    """One value or a list of them, as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


class Carrier(Table):
    """Where a value travels in a request. `json` is a dotted path."""

    header: str | None = None
    query: str | None = None
    form: str | None = None
    json_path: str | None = Field(None, alias="json")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(bool(name) for name in (self.header, self.query, self.form, self.json_path)) != 1:
            raise ValueError(
                'give exactly one of header, query, form and json, as in { header = "If-Match" }'
            )
        if self.header and not HEADER_NAME.fullmatch(self.header):
            raise ValueError(f"{self.header!r} is not a header name")
        return self

    @property
    def name(self) -> str:
        """Of the header, the parameter or the innermost member."""
        return self.header or self.query or self.form or (self.json_path or "").rpartition(".")[2]


class Refusal(Table):
    """How one cause is reported."""

    status: list[Status] = Field(min_length=1)
    key: list[str] = []
    """Left out: any key, provided that it is stable."""
    when: Selector | None = None
    """A further condition on the answer."""

    @field_validator("status", mode="before", json_schema_input_type=Status | list[Status])
    @classmethod
    def _statuses(cls, value: Any) -> list[Any]:
        return as_list(value)

    @field_validator("key", mode="before", json_schema_input_type=str | int | list[str | int])
    @classmethod
    def _keys(cls, value: Any) -> list[Any]:
        return [str(key) if type(key) is int else key for key in as_list(value)]

    def allows_status(self, status: int) -> bool:
        return status in self.status or f"{status // 100}xx" in self.status

    def __str__(self) -> str:
        return " ".join(filter(None, (" or ".join(map(str, self.status)), " or ".join(self.key))))


class Errors(Table):
    key: Selector | None = None
    message: Selector | None = None
    correlation: Selector | None = None
    uncorrelated: list[int] = []
    """The statuses with which a refusal may lack the correlation id."""
    when: Selector | None = None
    """True of a refusal that comes with a 2xx status."""

    @property
    def has_envelope(self) -> bool:
        return bool(self.key or self.message or self.correlation)


class Idempotency(Table):
    key: Carrier | None = None
    where_it_fits: bool = False
    """`key` is only for writes that have such a body, and do not place {key} themselves."""
    key_format: Literal["bare", "quoted", "uuid"] = "bare"
    key_max_length: int | None = Field(None, ge=16, le=4096)
    key_case_sensitive: bool = False
    key_alphabet: str | None = Field(None, pattern=r"^[ -~]{2,}$")
    """Every character that a key may hold, or "ascii" for all printable ones."""
    required: bool = False
    completed: Literal["conflict", "replay"] = "replay"
    mismatch: Literal["refuse", "replay"] = "refuse"
    """With "replay", a used key with another request gets the answer to a repeat."""
    lifetime: Literal["retention", "object"] = "retention"
    """With "object", the key of a create may be forgotten once its object is deleted."""
    retention_hours: float | None = Field(None, gt=0)
    stores_failures: bool = False
    """A server error is kept as the key's result."""
    fingerprint: Literal["bytes", "json"] = "bytes"
    """With "json", the same JSON with other spacing or order of members is a repeat."""

    @property
    def characters(self) -> str | None:
        return PRINTABLE_ASCII if self.key_alphabet == "ascii" else self.key_alphabet


def _nothing_required(schema: dict[str, Any]) -> None:
    schema.pop("required", None)


class _Inheritable(Table):
    """A built-in contract can supply what it requires, so the JSON Schema must not demand that."""

    model_config = ConfigDict(json_schema_extra=_nothing_required)


class Versions(_Inheritable):
    read: Selector
    send: Carrier
    on_delete: bool = False
    """A delete honours the version too."""
    required: bool = False
    """An update without a version is refused."""
    required_on_delete: bool = False

    @property
    def guards_deletes(self) -> bool:
        return self.on_delete or self.required_on_delete


class Words(Table):
    synced: str = "SYNCED"
    degraded: str = "DEGRADED"
    pending: str = "PENDING"


class Deployment(_Inheritable):
    status: Selector
    words: Words = Field(default_factory=Words)
    failures: Selector
    """Yields a list of {environment, reason}."""


class Contract(Table):
    extends: BuiltInName | None = None
    areas: list[Area] = []
    errors: Errors = Field(default_factory=Errors)
    idempotency: Idempotency = Field(default_factory=Idempotency)
    versions: Versions | None = None
    deployment: Deployment | None = None
    refusals: dict[RefusalName, Refusal] = {}
    fresh_reads: bool = False
    """Reads and lists show a write as soon as it has been accepted."""

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        table = {"extends": given} if isinstance(given, str) else given
        if not isinstance(table, dict):
            return table
        name = table.get("extends")
        if name is not None and name not in BUILT_IN:
            raise ValueError(f"{name!r} is not a built-in contract; those are {', '.join(BUILT_IN)}")
        return overridden(built_in(name) if name else {}, table)

    @model_validator(mode="after")
    def _areas_are_described(self) -> Self:
        lacking = {
            "versions": None if self.versions else "versions.read and versions.send",
            "deployment": None if self.deployment else "deployment.status and deployment.failures",
        }
        for area in self.areas:
            if lacking.get(area):
                raise ValueError(f"areas includes {area}, which needs {lacking[area]}")
        for name, refusal in self.refusals.items():
            if refusal.key and not self.errors.key:
                raise ValueError(f"refusals.{name} names a key, which needs errors.key")
        if self.fresh_reads and "retry" not in self.areas:
            raise ValueError("fresh_reads is judged in the retry area, which areas leaves out")
        if not self.areas:
            raise ValueError('this contract promises nothing; set extends, or areas such as ["masking"]')
        return self

    @property
    def name(self) -> str:
        return self.extends or "custom"

    @staticmethod
    def is_refusal(name: str) -> bool:
        return name in get_args(RefusalName)

    def refusal(self, name: RefusalName) -> Refusal:
        """The contract's entry, or any client error where it has none."""
        if name == "hidden" and name not in self.refusals:
            name = "not_found"
        return self.refusals.get(name) or _undeclared(name)


def overridden(base: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """Each setting of `table` replaces that of `base`, and the rest stay."""
    merged = base | {
        section: base[section] | value if isinstance(value, dict) and section in base else value
        for section, value in table.items()
    }
    implied = dict.fromkeys(base.get("areas", []) + _implied_areas(table, own=not base))
    return merged | {"areas": table.get("areas", list(implied))}


@cache
def _undeclared(name: str) -> Refusal:
    if name not in get_args(RefusalName):
        raise ValueError(f"{name!r} is no refusal; they are {', '.join(get_args(RefusalName))}")
    return Refusal(status=["4xx"])


def built_in(name: str) -> dict[str, Any]:
    source = resources.files("conformance.spec") / "builtin" / f"{name}.toml"
    return tomllib.loads(source.read_text(encoding="utf-8"))


def _implied_areas(table: dict[str, Any], *, own: bool) -> list[str]:
    """Without `areas`, whatever a contract describes it also promises."""
    errors, refusals = table.get("errors"), table.get("refusals")
    named = set(refusals) if isinstance(refusals, dict) else set()
    keyed = isinstance(errors, dict) and "key" in errors
    described = {
        "errors": keyed,
        "access": own and named & {"license_expired", "module_disabled", "api_disabled", "permission_denied"},
        "masking": (own and "not_found" in named) or "hidden" in named,
        "retry": "idempotency" in table or table.get("fresh_reads"),
        "idempotency": "idempotency" in table,
        "versions": "versions" in table,
        "deployment": "deployment" in table,
        "signing": named & {"nonce_reused", "stale_timestamp", "bad_signature"},
        "schema": keyed,
    }
    return [area for area, present in described.items() if present]
