"""What each control does to a target, so that no other code needs to know one by its name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ControlKind:
    placeholder: str | None = None
    """The argument that its requests and commands are given."""
    one_shot: bool = False
    """It is fired, and not switched on and off."""
    irreversible: bool = False
    """Whatever runs afterwards is affected, so it comes last."""
    outage: bool = False
    """While it is on, a 502, 503 or 504 is the API's own answer."""
    interrupts_service: bool = False
    """The target may go down before it answers."""


CONTROL_KINDS = {
    "license_expired": ControlKind(),
    "module_disabled": ControlKind(),
    "api_disabled": ControlKind(),
    "unavailable": ControlKind(outage=True),
    "slow_writes": ControlKind(),
    "fail_after_commit": ControlKind(),
    "access_revoked": ControlKind(),
    "environment_down": ControlKind("environment"),
    "environment_slow": ControlKind("environment"),
    "advance_clock": ControlKind("seconds", one_shot=True, irreversible=True),
    "restart": ControlKind(one_shot=True, interrupts_service=True),
}
