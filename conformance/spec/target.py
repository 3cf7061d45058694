"""The model of a target file."""

import datetime
import string
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from conformance.options import DEFAULT_CONCURRENCY, MAX_CONCURRENCY
from conformance.spec.areas import Area
from conformance.spec.callers import CallerSpec
from conformance.spec.contract import Carrier, Contract, Table, overridden
from conformance.spec.operations import (
    SAFE_METHODS,
    Action,
    CallerName,
    DeclaredProbe,
    Headers,
    ListOperation,
    NamedAction,
    Operation,
    Parts,
    Poll,
    RequestOrCommand,
    SetupStep,
    UpdateOperation,
)
from conformance.spec.placeholders import MAX_TEXT_LENGTH
from conformance.spec.selectors import Selector

MAX_REPLICAS = 16
KEY_AS_ID = "{key}"
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Reason = Annotated[str, Field(pattern=r"\S")]


def check_address(address: str) -> str:
    if "@" in urlsplit(checked := _check_proxy(address)).netloc:
        raise ValueError("the address cannot hold credentials; put those under [callers]")
    return checked


def _check_proxy(address: str) -> str:
    parts = urlsplit(address.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.netloc or parts.port == 0:
        raise ValueError("write an address that starts with http:// or https://")
    if parts.query or parts.fragment:
        raise ValueError("the address cannot hold a query; put that under [callers]")
    ascii_host(parts.hostname)
    return parts.geturl().rstrip("/")


def ascii_host(host: str) -> str:
    """As IDNA 2008 spells it. Python's own codec is of 2003, and makes another host of some."""
    if host.isascii():
        return host
    import idna

    return idna.encode(host, uts46=True).decode()


class Parent(Table):
    value: str | int
    absent: str | int | None = None
    """A well-formed value that names nothing. Left out: one of the same shape as `value`."""
    outsider: str | int | None = None
    """Another parent, in which the outsider may read."""


class Resource(Table):
    areas: list[Area] | None = None
    contract: Contract | None = None
    """The target's contract, with this resource's overrides."""
    create: Operation
    id: Selector | Literal["{key}"] | None = None
    """Left out: the id is the marker."""
    poll: Poll | None = None
    read: Operation | None = None
    version: Operation | None = None
    """Reads the version, where the object's own read does not have it."""
    listing: ListOperation | None = Field(None, alias="list")
    update: UpdateOperation | None = None
    delete: Operation | None = None
    redeploy: Operation | None = None
    actions: dict[Name, NamedAction] = {}
    keyed: list[Literal["create", "update", "delete"]] = ["create"]
    """Which of these take the idempotency key."""
    served: RequestOrCommand | None = None
    """What {environment} really serves of an object."""
    effects: list[ListOperation] = []
    """Further lists in which a write leaves traces."""
    searches: list[ListOperation] = []
    """Further lists in which the owner finds the object, and the outsider must not."""
    references: list[Operation] = []
    """Requests of the outsider that mention {id}."""
    children: list[Operation] = []
    invalid: list[Parts] = []
    variations: list[Parts] = []
    """Valid creates that differ in more than a drawn value; each replaces that part of create."""
    replayed: list[Selector] = []
    """Values beside the id that a replay must repeat."""
    probes: list[DeclaredProbe] = []
    secret: Selector | None = None
    unique: bool = False
    """Two objects cannot have the same name."""
    absent_id: str | int | None = None
    ready: Selector | None = None
    """True of a read once the object can be changed and deleted."""
    gone: Selector | None = None
    """True of a read that succeeds although there is no object, or only a deleted one."""
    base64: list[str] = []
    """The names of the members and parameters whose values travel in Base64."""

    @field_validator("contract", mode="before", json_schema_input_type=str | Contract)
    @classmethod
    def _name_or_table(cls, given: Any) -> Any:
        return given

    @property
    def id_selector(self) -> str | None:
        return None if self.id == KEY_AS_ID else self.id

    @property
    def opts_out_of_keys(self) -> bool:
        own = (self.areas, self.contract.areas if self.contract else None)
        return any(areas is not None and "idempotency" not in areas for areas in own)

    def key_carrier(self, operation: Operation, contract: Contract) -> Carrier | None:
        """Where the contract puts the key in one of its keyed writes."""
        rules = contract.idempotency
        if rules.key is None or (self.opts_out_of_keys and not rules.required):
            return None
        misfit = operation.uses("key") or not operation.has_room_for(rules.key)
        return None if rules.where_it_fits and misfit else rules.key

    @property
    def named_in_path(self) -> bool:
        """Then another marker makes another endpoint, where a used key may start a new operation."""
        return "{marker}" in self.create.path

    @property
    def secrets(self) -> list[str]:
        """The selectors of all that it shows once."""
        return list(filter(None, [self.secret, *(action.secret for action in self.actions.values())]))

    def operations(self) -> dict[str, Operation]:
        """Every operation, under the name of its setting."""
        single = {"create": self.create, "read": self.read, "list": self.listing, "update": self.update}
        single |= {"version": self.version, "delete": self.delete, "redeploy": self.redeploy}
        return (
            {name: operation for name, operation in single.items() if operation}
            | {f"actions.{name}": action for name, action in self.actions.items()}
            | {f"children.{index}": child for index, child in enumerate(self.children)}
            | {f"probes.{index}": probe for index, probe in enumerate(self.probes)}
        )


class Switch(Table):
    """A state of the whole target that no caller can cause."""

    on: Action
    off: Action
    resources: list[str] | None = None
    """The resources that it affects. Left out: all."""
    delay: float = Field(0, ge=0, le=3600)
    """Seconds until a switch takes effect."""


class Controls(Table):
    license_expired: Switch | None = None
    module_disabled: Switch | None = None
    api_disabled: Switch | None = None
    unavailable: Switch | None = None
    slow_writes: Switch | None = None
    fail_after_commit: Switch | None = None
    access_revoked: Switch | None = None
    environment_down: Switch | None = None
    environment_slow: Switch | None = None
    advance_clock: Action | None = None
    restart: Action | None = None


class Environments(Table):
    environments: list[str] = []


class TextBounds(Table):
    min_length: int = Field(1, ge=1)
    max_length: int = Field(20, le=MAX_TEXT_LENGTH)
    alphabet: str = string.ascii_letters + string.digits

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if self.min_length > self.max_length or len(set(self.alphabet)) < 2:
            raise ValueError("these bounds must allow two or more different texts")
        return self


class IntegerBounds(Table):
    min: int = 1
    max: int = 100

    @model_validator(mode="after")
    def _leaves_a_choice(self) -> Self:
        if self.min >= self.max:
            raise ValueError("min must be below max")
        return self


class Values(Table):
    text: TextBounds = Field(default_factory=TextBounds)
    integer: IntegerBounds = Field(default_factory=IntegerBounds)


class Timeouts(Table):
    connect: Seconds = 5
    request: Seconds = 30
    """From sending a request to the end of its answer."""
    settle: Seconds = 10
    """For a pending deployment, a key in flight, a deleted object to go, or an outage to pass."""
    list: Seconds = 5
    """For a write to show in reads and lists."""
    ready: Seconds = 120
    """For an object to become ready, a command to end, or a restarted target to answer."""
    throttle: Seconds = 60
    """For one request to get past a rate limit."""


class Limits(Table):
    alive: int | None = Field(None, ge=2)
    """Objects that may exist at once."""
    total: int | None = Field(None, ge=1)
    """Objects that one run may make."""
    concurrency: int | None = Field(None, ge=1, le=MAX_CONCURRENCY)
    """The most examples in progress at once, over all workers."""
    rate: float | None = Field(None, ge=0.001)
    """The most requests in a second."""
    seconds: float | None = Field(None, gt=0, le=604_800)
    """After this long the run stops, cleans up and reports."""

    def rate_under(self, option: float | None) -> float | None:
        return min(filter(None, (self.rate, option)), default=None)

    def concurrency_under(self, option: int | None) -> int:
        return min(filter(None, (self.concurrency, option)), default=DEFAULT_CONCURRENCY)


class Tls(Table):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class Waiver(Table):
    id: str
    resource: str | None = None
    reason: Reason
    expires: datetime.date
    """The last day on which it applies."""


class SchemaSettings(Table):
    """Operations of the document, as "METHOD /path". A path that ends in /* takes in all below it."""

    read: list[str] = []
    """Operations that only read, and so may be sent with any input. The method * is GET, HEAD and OPTIONS."""
    write: list[str] = []
    """Operations that may be sent although they write. The method must be spelt out."""
    exclude: list[str] = []
    """Operations that are never sent. The method may be *."""

    @field_validator("read")
    @classmethod
    def _only_safe_methods(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            method, path = [*entry.split(None, 1), "", ""][:2]
            if not path.startswith("/"):
                raise ValueError('write a method and a path, as in "GET /reports/*"')
            if method.upper() not in ("*", *SAFE_METHODS):
                raise ValueError(f"{method} is not GET, HEAD or OPTIONS; a write goes in schema.write")
        return entries


class ClientSettings(Table):
    allow: list[str] = []
    """Writes that a judged command may make to what it did not create, as "METHOD /path"."""


class Exceptions(Table):
    """What the user excuses."""

    skip: dict[str, Reason] = {}
    waivers: list[Waiver] = []

    @field_validator("skip", mode="before", json_schema_input_type=dict[str, str | dict[str, str]])
    @classmethod
    def _join_dotted_keys(cls, given: Any) -> Any:
        # TOML reads an unquoted access.module as a table.
        if not isinstance(given, dict):
            return given
        flat = {name: why for name, why in given.items() if not isinstance(why, dict)}
        tables = {area: ids for area, ids in given.items() if isinstance(ids, dict)}
        return flat | {f"{area}.{words}": why for area, ids in tables.items() for words, why in ids.items()}


class Target(Exceptions):
    """One deployment of an API."""

    name: str = ""
    version: str | None = None
    """The release under test, for the report."""
    base_url: Annotated[str, AfterValidator(check_address)] = ""
    """May be left out where the run is given an app or an address."""
    replicas: list[Annotated[str, AfterValidator(check_address)]] = Field([], max_length=MAX_REPLICAS)
    """Further addresses of the same deployment."""
    proxy: Annotated[str, AfterValidator(_check_proxy)] | None = None
    openapi: str | None = None
    headers: Headers = {}
    """Sent with every request to the target, whoever calls."""
    contract: Contract
    callers: dict[CallerName, CallerSpec]
    parents: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], Parent] = {}
    resources: dict[Name, Resource] = Field(min_length=1)
    legacy: dict[Name, Operation] = {}
    """Requests that an old endpoint refuses in its own form."""
    deployment: Environments = Field(default_factory=Environments)
    controls: Controls = Field(default_factory=Controls)
    setup: list[SetupStep] = []
    values: Values = Field(default_factory=Values)
    timeouts: Timeouts = Field(default_factory=Timeouts)
    limits: Limits = Field(default_factory=Limits)
    tls: Tls = Field(default_factory=Tls)
    schema_settings: SchemaSettings = Field(default_factory=SchemaSettings, alias="schema")
    client: ClientSettings = Field(default_factory=ClientSettings)

    @field_validator("contract", mode="before", json_schema_input_type=str | Contract)
    @classmethod
    def _name_or_table(cls, given: Any) -> Any:
        return given

    @field_validator("resources", mode="before")
    @classmethod
    def _override_contract(cls, given: Any, known: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        shared: Contract | None = known.data.get("contract")

        def completed(resource: Any) -> Any:
            own = resource.get("contract") if isinstance(resource, dict) else None
            if not isinstance(own, dict) or "extends" in own:
                return resource
            if shared is None:
                return resource | {"contract": None}  # The target's own is wrong, and is reported.
            base = shared.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
            return resource | {"contract": overridden(base, own)}

        return {name: completed(resource) for name, resource in given.items()}

    @field_validator("parents", mode="before", json_schema_input_type=dict[str, str | int | Parent])
    @classmethod
    def _value_or_table(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: item if isinstance(item, dict) else {"value": item} for name, item in given.items()}

    @field_validator("callers")
    @classmethod
    def _has_owner(cls, callers: dict[CallerName, CallerSpec]) -> dict[CallerName, CallerSpec]:
        if "owner" not in callers:
            raise ValueError('an owner is required, as in owner = { bearer = "${OWNER_TOKEN}" }')
        return callers

    def contract_of(self, resource: str) -> Contract:
        """The target's own for a name that is no resource's."""
        declared = self.resources.get(resource)
        return (declared and declared.contract) or self.contract

    @property
    def contracts(self) -> list[Contract]:
        return [self.contract, *filter(None, (each.contract for each in self.resources.values()))]

    def has_caller(self, name: str, resource: str) -> bool:
        caller = self.callers.get(name)  # type: ignore[call-overload]
        return caller is not None and resource in (caller.resources or [resource])

    def keyed_writes(self, name: str) -> list[str]:
        """The operations of a resource that take the idempotency key."""
        resource, contract = self.resources[name], self.contract_of(name)
        chosen = [*resource.keyed, *(f"actions.{n}" for n, each in resource.actions.items() if each.keyed)]
        return [
            each
            for each, operation in resource.operations().items()
            if each in chosen
            and (resource.key_carrier(operation, contract) or operation.uses("key"))
            and not resource.opts_out_of_keys
        ]

    def promises_key(self, resource: str, operation: str = "create") -> bool:
        """Whether sending this twice with one key is promised to take effect once."""
        return self.promises("idempotency", resource) and operation in self.keyed_writes(resource)

    def promises(self, area: str, resource: str | None = None) -> bool:
        """Without a resource: whether any of its contracts does."""
        if resource is None:
            return any(area in each.areas for each in self.contracts)
        own = self.resources[resource].areas
        return area in self.contract_of(resource).areas and (own is None or area in own)
