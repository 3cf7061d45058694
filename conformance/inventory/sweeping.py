"""After a killed run: switching its controls off and deleting what it left."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.driver.identifiers import RUN_ID
from conformance.engine import evidence, housekeeping
from conformance.inventory import ledger
from conformance.inventory.holdings import Entry
from conformance.options import UsageError
from conformance.spec.loading import Source
from conformance.spec.target import Resource, Target
from conformance.transport.authentication import check_auth


@dataclass
class Swept:
    run: str
    alive: bool = False
    """The run has not ended, so it was left alone."""
    foreign: bool = False
    """The run had resources or parents that this target file does not, so it was left alone."""
    deleted: int = 0
    controls: int = 0
    failures: list[str] = field(default_factory=list)


@contextmanager
def ledgers_of(directory: Path, run: str) -> Iterator[tuple[list[ledger.Pending], bool]]:
    """The ledgers of a run's ended processes, and whether any other is still alive."""
    with ExitStack() as claims:
        paths = sorted(directory.glob(f"{run}.*.jsonl"))
        ended = [path for path in paths if claims.enter_context(ledger.claimed(path))]
        yield [ledger.read(path) for path in ended], len(ended) < len(paths)


def places(target: Target) -> dict[str, str]:
    """Two target files may share an address and a resource's name, yet mean different collections."""

    def digest(resource: Resource) -> str:
        create = resource.create
        action = {**(create.query or {}), **(create.form or {})}.get("Action")
        parents = [parent.value for name, parent in target.parents.items() if create.uses(name)]
        return hashlib.sha256(repr((create.request, action, parents)).encode()).hexdigest()[:16]

    return {name: digest(resource) for name, resource in target.resources.items()}


def entries_in(debts: list[ledger.Pending]) -> list[Entry]:
    records = (record for each in debts for record in each.objects.values())
    return [Entry.from_record(record) for record in records]


def sweep(
    source: Source, *, run: str | None, directory: Path, controls: bool, rate: float | None, concurrency: int
) -> list[Swept]:
    """Without `run`, every ended run that has a ledger for this base URL."""
    target = source.target()
    check_auth(source, target)
    if run is not None and not RUN_ID.fullmatch(run):
        raise UsageError(f"{run!r} is not a run id; a run prints its id first, as in cf1a2b3c")
    try:
        found = {
            debts.run
            for path in directory.glob("cf*.jsonl")
            if (debts := ledger.read(path)).base_url == target.base_url
        }
        return [
            _sweep_run(Site(source, target, each, rate=rate, worker=1295), directory, controls, concurrency)
            for each in ([run] if run else sorted(found))
        ]
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(f"a ledger cannot be read: {error}") from None


def _sweep_run(site: Site, directory: Path, controls: bool, concurrency: int) -> Swept:
    swept = Swept(site.run)
    with ledgers_of(directory, site.run) as (everything, swept.alive):
        debts = [each for each in everything if each.base_url == site.target.base_url]
        swept.foreign = any(each.resources.items() - places(site.target).items() for each in debts)
        if swept.alive or swept.foreign:
            return swept
        try:
            _pay(site, debts, swept, controls, concurrency)
        except NoEvidence as error:
            swept.failures.append(evidence.clean(site, str(error)))
        finally:
            site.sender.close()
    if not swept.failures:
        for each in debts:
            ledger.remove(each.path)
    return swept


def _pay(site: Site, debts: list[ledger.Pending], swept: Swept, controls: bool, concurrency: int) -> None:
    done = {index: captured for each in debts for index, captured in each.steps.items()}
    for index, step in enumerate(site.target.setup):
        if not step.undo:
            housekeeping.take_step(site, index, step, [])
        housekeeping.learn(site, done.get(index, {}))

    # Controls first: with one on, nothing can be deleted. Without a ledger, any may be on.
    recorded = [state for each in debts for state in each.controls]
    for state in recorded if debts else site.switchboard.every_state() if controls else []:
        swept.controls += site.switchboard.force_off(state)
    swept.failures += [evidence.clean(site, problem) for problem in site.problems]

    if missing := [name for name in site.target.parents if name not in site.named]:
        if debts and not any(each.objects for each in debts):
            return
        raise NoEvidence(f"parents.{missing[0]} comes from a set-up step, and no ledger holds its value")
    entries = entries_in(debts)
    staying = housekeeping.settle(site, entries, concurrency)
    strays, unread, deleted = housekeeping.sweep_lists(site, site.target.resources, concurrency)
    swept.deleted = deleted + sum(len(entry.deleted) for entry in entries)
    swept.failures += housekeeping.describe_leftovers(site, staying + strays)
    if not debts:
        swept.failures += unread
        swept.failures += [
            f"{name} has no list, so only a ledger could find its objects"
            for name, resource in site.target.resources.items()
            if not resource.listing
        ]
    # What a step made is undone unasked only if its undoing names this run.
    named = [index for index, step in enumerate(site.target.setup) if step.undo and step.undo.uses("run")]
    swept.failures += housekeeping.undo_steps(site, {*done, *named})
