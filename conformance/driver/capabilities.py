"""What the preflight learnt about a resource."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Capabilities:
    """The preflight writes this before any example runs. Later, a capability can only be withdrawn."""

    unusable: dict[str, str] = field(default_factory=dict)
    """Why an operation or a caller cannot be relied on, by its name."""
    seconds: float = 0
    """How long a create takes."""
    lag: float = 0
    """By how much its list was seen to trail a create."""
    ids_verified: bool = False
    """The id selector was seen to find the object that a create made."""
    ids_wrong: bool = False
    """It was seen to find something else."""
    echoes_marker: bool = False
    marker_fields: list[str] = field(default_factory=list)
    """Where the server shows the marker, if it does not keep it as the create put it."""
    list_totals: list[str] = field(default_factory=list)
    """Selectors of numbers that count the items which a filtered list matches."""
    list_envelope: dict[str, str] | None = None
    """Of a filtered list that held one object, where the target file says nothing of paging."""
    sample_id: str | int | None = None
    sample_basis: list[Any] = field(default_factory=list)
    """What a write took from a read, for writes to an address at which there is nothing."""
    delete_needs_version: bool = False
    empty_when: str | None = None
    """True of a read that is a filter, and matches nothing."""
    visible: list[str] = field(default_factory=list)
    """The drawn values of an update that a read shows."""
    completed_key: str | None = None
    """The error key that says "already done", where it is unpublished."""
    effects: dict[str, float] = field(default_factory=dict)
    """By action whose `effect` was seen to change: how long that took to show."""
    traces: dict[str, list[int]] = field(default_factory=dict)
    """By write: how many items it adds to each of the resource's `effects`."""
    trace_lag: float = 0
    filtered: list[str] = field(default_factory=list)
    """The further lists, by setting, that hold nothing but the items about one object."""
    replicas: list[int] = field(default_factory=list)
    """Those that were seen to share the objects of base_url, counted from 1."""
    reuses_ids: bool = False
    deletes_freely: bool = False
    """A deleted object is seen to go and its id is not given out again, so a late write can harm nobody."""
    merges: bool = False
    """Each member of an update was seen to be accepted alone, and to leave the others."""
    served: dict[str, list[str]] = field(default_factory=dict)
    """By write: its drawn values that an environment shows."""
    sharers: list[str] = field(default_factory=list)
    """The other callers who see the owner's objects."""
    proofs: dict[str, tuple[str, int, str | None]] = field(default_factory=dict)
    """By caller: a request by its name, and the status and error key that only working credentials get."""
