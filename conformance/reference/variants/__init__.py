"""Legal variants: servers that differ as their contract allows, and must pass."""

from conformance.reference.variants import (  # noqa: F401 (importing a module registers its variants)
    alibaba,
    designs,
    management,
    transport,
    writes,
)
from conformance.reference.variants.registry import VARIANTS, Variant

__all__ = ["VARIANTS", "Variant"]
