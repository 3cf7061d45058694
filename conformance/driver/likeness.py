"""What a resource's objects look like in an answer, and how one of the run's own shows that it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from conformance.spec.contract import Contract
from conformance.spec.placeholders import leaves, template_pattern
from conformance.spec.selectors import field_names
from conformance.spec.target import Resource

# Takes the place of the marker in a value, so that one pattern serves for all markers.
MARKER = "\0"


@lru_cache(4096)
def plain(name: str) -> str:
    """A field's name without its case, its punctuation and its XML prefix."""
    return re.sub(r"[\W_]", "", name.rpartition(":")[2]).lower()


@dataclass(frozen=True)
class Likeness:
    """All names are `plain`."""

    forms: tuple[tuple[str, re.Pattern[str]], ...]
    """Each field in which the marker is sent, with the form of its value. A path has no field."""
    naming: frozenset[str]
    """The fields that are never sent without the marker."""
    ids: frozenset[str]
    sent: frozenset[tuple[str, str]]
    """The fields that are sent, each after the one that holds it."""
    fields: frozenset[str]
    selected: frozenset[str]
    """The fields that the target file's selectors mention."""

    @classmethod
    def of(cls, resource: Resource, contract: Contract) -> "Likeness":
        writes = [resource.create, *resource.variations, *filter(None, [resource.update])]
        forms = tuple(
            ("", _form("{marker}"))
            if slot.location[0] in ("path", "body")
            else (plain(slot.field), _form(slot.template))
            for parts in writes
            for slot in parts.slots
            if slot.name == "marker"
        )
        values = [
            (["", *(plain(part) for part in location[1:] if isinstance(part, str))], str(leaf))
            for parts in writes
            for location, leaf in leaves(parts.templates)
            if location[0] in ("json", "form", "multipart", "query")
        ]
        unmarked = {path[-1] for path, leaf in values if "{marker}" not in leaf}
        sent = frozenset(pair for path, _ in values for pair in pairwise(path))
        listing, versions, deployment = resource.listing, contract.versions, contract.deployment
        ids = [field_names(each)[-1:] for each in (resource.id_selector, listing and listing.id) if each]
        selectors = [
            resource.id_selector,
            resource.ready,
            resource.gone,
            *resource.secrets,
            *resource.replayed,
        ]
        selectors += [action.effect for action in resource.actions.values()]
        selectors += [listing.items if listing else None, versions.read if versions else None]
        selectors += [deployment.status, deployment.failures, "environment"] if deployment else []
        return cls(
            forms,
            frozenset(name for name, _ in forms) - unmarked - {""},
            frozenset({"id", "uuid", "uid", *(plain(name) for names in ids for name in names)}),
            sent,
            frozenset(name for _, name in sent),
            names_in(selectors),
        )


def names_in(selectors: Iterable[str | None]) -> frozenset[str]:
    return frozenset(plain(name) for each in selectors if each for name in field_names(each)) - {"body"}


def _form(template: str) -> re.Pattern[str]:
    form = template_pattern(template, lambda name: MARKER if name == "marker" else ".*")
    # Some APIs put the collection's path in front of a name.
    return re.compile(f"(?:.*/)?{form}", re.IGNORECASE | re.DOTALL)
