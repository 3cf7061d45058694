"""Legal variants: servers that differ as their contract allows, and must pass."""

from conformance.reference.variants import alibaba, management, transport, writes  # noqa: F401 (importing registers)
from conformance.reference.variants.registry import VARIANTS, Variant

__all__ = ["VARIANTS", "Variant"]
