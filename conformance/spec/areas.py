"""The areas of the catalogue, in the order in which reports show them."""

from typing import Literal, get_args

Area = Literal[
    "errors",
    "access",
    "masking",
    "retry",
    "idempotency",
    "versions",
    "deployment",
    "signing",
    "schema",
    "gateway",
    "client",
]
AREAS: tuple[Area, ...] = get_args(Area)

# Judged only by the command of the same name.
COMMAND_AREAS: tuple[Area, ...] = ("gateway", "client")
# Judged only where a contract promises them.
PROMISED_AREAS = tuple(area for area in AREAS if area not in COMMAND_AREAS)
