"""After a killed run: switching its controls off and deleting what it left."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from conformance.driver.driver import Driver
from conformance.driver.identifiers import RUN_ID, SWEEPER
from conformance.errors import NoEvidence
from conformance.inventory import ledger
from conformance.inventory.caps import Caps
from conformance.inventory.inventory import Inventory, id_selectors, places
from conformance.inventory.ledger import Ledger, Pending
from conformance.options import Options, UsageError
from conformance.spec.loading import Source
from conformance.transport.authentication import check_auth


@dataclass
class Swept:
    run: str
    alive: bool = False
    """The run has not ended, so it was left alone."""
    deleted: int = 0
    controls: int = 0
    failures: list[str] = field(default_factory=list)
    """What stays, or may stay."""
    kept: list[str] = field(default_factory=list)
    """The objects of resources that are declared without a delete."""


def sweep(
    source: Source, options: Options, run: str | None = None, *, only_recorded: bool = False
) -> list[Swept]:
    """Without `run`, every ended run that has a ledger for this base URL; with `only_recorded`, `run` if it
    has.
    """
    target, directory = source.target(), ledger.directory_for(options.ledger_dir)
    check_auth(source, target)
    if run is not None and not RUN_ID.fullmatch(run):
        raise UsageError(f"{run!r} is not a run id; a run prints its id first, as in cf1a2b3c")
    driver_of = partial(
        Driver, source, target, rate=options.rate, concurrency=options.concurrency, worker=SWEEPER
    )
    drivers = [driver_of(run or "cf000000")]
    try:
        if run is None or only_recorded:
            ledgers = ledger.read_all(directory)
            found = sorted(
                {each.run for each in ledgers if _is_for(each, drivers[0]) and run in (None, each.run)}
            )
            drivers = [driver_of(each) for each in found]
        return [_sweep_run(driver, directory, options) for driver in drivers]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"a ledger cannot be read: {error}") from None


def _is_for(pending: Pending, driver: Driver) -> bool:
    return pending.base_url in (driver.target.base_url, ledger_address(driver))


def ledger_address(driver: Driver) -> str:
    """A base URL can hold a token, which a ledger must not. An app's lasts only as long as one run."""
    if driver.source.hosted:
        return f"the app of {driver.source.location.resolve()}"
    return driver.redactor.text(driver.target.base_url)


def _sweep_run(driver: Driver, directory: Path, options: Options) -> Swept:
    swept = Swept(driver.run_id)
    with ledger.of_run(directory, driver.run_id) as (everything, swept.alive):
        if swept.alive:
            return swept
        pending = [each for each in everything if _is_for(each, driver)]
        inventory = Inventory(driver, Ledger(None), Caps(None, None))
        try:
            _pay(inventory, pending, swept, options)
        except NoEvidence as error:
            swept.failures.append(str(error))
        finally:
            driver.close()
            # The next sweep must not spend the same open create on another object.
            for each in pending:
                ledger.amend(each.path, (claim for claim in each.claims.values() if claim.borrowed))
    swept.failures = [driver.redactor.text(line) for line in dict.fromkeys(swept.failures)]
    swept.kept = [driver.redactor.text(line) for line in swept.kept]
    for each in pending if not swept.failures else ():
        ledger.remove(each.path)
    return swept


def _pay(inventory: Inventory, pending: list[Pending], swept: Swept, options: Options) -> None:
    driver, target = inventory.driver, inventory.driver.target
    own = places(target)
    same_file = not any(each.places.items() - own.items() for each in pending)
    steps = {index: captured for each in pending for index, captured in each.steps.items()}
    # Without a ledger, what a step made is undone only if its undoing names this run.
    named = {index: None for index, step in enumerate(target.setup) if step.undo and step.undo.uses("run")}
    try:
        inventory.steps.recall(named | steps if same_file else {})
    finally:
        # Controls first: with one on, nothing can be deleted. Without a ledger, any may be on.
        recorded = [state for each in pending for state in each.controls]
        for state in recorded if pending else () if options.no_controls else inventory.controls.every_state():
            swept.controls += inventory.controls.force_off(state)
        swept.failures += inventory.controls.stuck

    claims = [claim for each in pending for claim in each.claims.values()]
    if not same_file:
        if claims or steps:
            raise NoEvidence(
                f"its {len(claims)} markers and {len(steps)} set-up steps were made with another target "
                "file, whose resources or parents differ; sweep with that file"
            )
        return
    missing = [name for name in target.parents if name not in driver.named]
    if missing and (claims or not pending):
        swept.failures.append(f"parents.{missing[0]} comes from a set-up step, and no ledger holds its value")
    for each in pending:
        for name, fields in each.marker_fields.items():
            driver.capabilities[name].marker_fields = fields
        for name, selectors in each.wrong_ids.items():
            driver.capabilities[name].ids_wrong |= selectors == id_selectors(target.resources[name])
    inventory.inherit(() if missing else claims)
    remains = inventory.clear(through_lists=not missing)
    swept.deleted, swept.kept = remains.deleted, remains.kept
    swept.failures += remains.left
    if not pending:
        swept.failures += remains.unread
        swept.failures += [
            f"{name} has no list, so only a ledger could find its objects"
            for name, resource in target.resources.items()
            if not resource.listing
        ]
