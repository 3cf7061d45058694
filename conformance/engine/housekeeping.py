"""Before and after the examples: set-up steps, their undoing, and the last look for objects."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from conformance.authoring.api import Api
from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.engine import evidence
from conformance.history.redaction import SECRET_NAME
from conformance.inventory import cleanup
from conformance.inventory.holdings import Entry
from conformance.spec.operations import SetupStep
from conformance.spec.placeholders import slots

MAX_PASSES = 100


def take_step(site: Site, index: int, step: SetupStep, undo_later: list[int]) -> None:
    exchange = site.require(step, f"setup.{index}")
    values = {name: exchange.select(selector) for name, selector in step.capture.items()}
    found = {name: value for name, value in values.items() if type(value) in (str, int) and value != ""}
    public = learn(site, found)
    if step.undo:
        undo_later.append(index)
        site.ledger.write(step=index, captured=public)
    for name in values.keys() - found.keys():
        raise NoEvidence(f"setup.{index}.capture.{name}: {step.capture[name]} finds nothing in the answer")


def learn(site: Site, values: Mapping[str, Any]) -> dict[str, Any]:
    """Make captured values usable, and return those that are no secret."""
    in_credentials = {
        slot.name for slot in slots(site.target.model_dump(include={"callers", "headers"}, mode="json"))
    }
    secret = {name for name in values if name in in_credentials or SECRET_NAME.search(name)}
    for name in secret:
        site.redactor.add_credential(str(values[name]), name.upper())
    site.capture(values)
    return {name: value for name, value in values.items() if name not in secret}


def undo_steps(site: Site, indexes: Iterable[int]) -> list[str]:
    """Returns what could not be undone."""
    failures = []
    for index in sorted(indexes, reverse=True):
        undo = site.target.setup[index].undo if index < len(site.target.setup) else None
        try:
            if undo and (done := site.perform(undo, f"setup.{index}.undo")).status not in (
                *range(200, 300),
                404,
                410,
            ):
                raise NoEvidence(f"setup.{index}.undo failed: {done.error or done.status}")
            site.ledger.write(undone=index)
        except NoEvidence as error:
            failures.append(evidence.clean(site, str(error)))
    return failures


def settle(site: Site, entries: list[Entry], concurrency: int) -> list[Entry]:
    """Delete whatever is under these markers, and return the entries that may still hold something."""

    def clear(entry: Entry) -> None:
        if not site.sender.unreachable:
            cleanup.clear(Api.for_cleaning(site, entry.resource), entry, look=entry.doubtful)
        if not (entry.ids or entry.doubtful):
            site.ledger.write(gone=entry.marker)

    _in_parallel(clear, entries, concurrency)
    return [entry for entry in entries if entry.ids or entry.doubtful]


def sweep_lists(site: Site, names: Iterable[str], concurrency: int) -> tuple[list[Entry], list[str], int]:
    """Delete all that the lists show of this run. Returns what stays, the lists not read, and how many
    went.
    """
    staying: dict[str, Entry] = {}
    unread: list[str] = []
    deleted: list[int] = []

    def sweep(name: str) -> None:
        tried: set[tuple[str, str | int]] = set()
        # A list that is paged without saying so gives up its objects one page at a time.
        for _ in range(MAX_PASSES):
            found, undead, why = [], 0, ""
            api = Api.for_cleaning(site, name)
            try:
                for entry in cleanup.find_strays(api):
                    if any((entry.marker + entry.callers[0], made) not in tried for made in entry.ids):
                        found.append(entry)
                    elif entry.marker not in staying:
                        undead += cleanup.still_shown(api, entry)
            except NoEvidence as error:
                why = evidence.clean(site, f"the list of {name} could not be read whole: {error}")
            tried |= {(entry.marker + entry.callers[0], made) for entry in found for made in entry.ids}
            before = sum(len(entry.ids) for entry in found)
            left = settle(site, found, concurrency)
            staying.update({entry.marker: entry for entry in left})
            deleted.append(before - sum(len(entry.ids) for entry in left))
            if len(left) == len(found):
                unread.extend(filter(None, [why]))
                if undead:
                    failure = "still shown after a successful delete; if they are only marked, set gone"
                    staying[name] = Entry(
                        site.run, name, {}, ids={f"({undead} objects)": "owner"}, failure=failure
                    )
                return

    _in_parallel(sweep, [name for name in names if site.target.resources[name].listing], concurrency)
    return list(staying.values()), unread, sum(deleted)


def describe_leftovers(site: Site, entries: Iterable[Entry]) -> list[str]:
    lines = []
    for entry in entries:
        lines += [
            f"{entry.resource} {made} ({entry.marker}): {entry.failure or 'the target is not answering'}"
            for made in entry.ids
        ]
        if not entry.ids:
            lines.append(f"{entry.resource} {entry.marker}: may exist, but could not be looked for")
    return [evidence.clean(site, line) for line in dict.fromkeys(lines)]


def _in_parallel(work: Callable[[Any], None], items: list[Any], concurrency: int) -> None:
    with ThreadPoolExecutor(concurrency) as pool:
        list(pool.map(work, items))


@contextmanager
def signals(handler: Any) -> Iterator[None]:
    """Handle Ctrl-C and a CI runner's SIGTERM alike."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
