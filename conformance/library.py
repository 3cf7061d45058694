"""Starting a run from Python."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, get_type_hints

from pydantic import TypeAdapter, ValidationError

from conformance.addressing import UNKNOWN_ADDRESS, addressed
from conformance.authoring.requirements import Requirement
from conformance.engine.conductor import Conductor
from conformance.engine.events import Event
from conformance.options import Options, UsageError
from conformance.report import files
from conformance.report.model import Report
from conformance.spec import loading
from conformance.spec.target import Target
from conformance.suites.standard import standard_plan

_Path = str | os.PathLike[str]


def run(
    target: _Path | Mapping[str, Any] | Target,
    *,
    app: object = None,
    base_url: str | None = None,
    requirements: Iterable[Requirement] = (),
    on_event: Callable[[Event], None] | None = None,
    only: str | Iterable[str] = (),
    seed: int | None = None,
    depth: Literal["quick", "standard", "deep"] = "standard",
    concurrency: int | None = None,
    rate: float | None = None,
    baseline: _Path | None = None,
    strict: bool = False,
    no_controls: bool = False,
    report_dir: _Path | None = None,
    ledger_dir: _Path | None = None,
    har: _Path | None = None,
) -> Report:
    """Judge an API, clean up after it, and return the report.

    `target` is the path of a target file, the same settings as a mapping, or a Target. `app` is an ASGI or
    WSGI app to serve on loopback, and `base_url` an address; either takes the place of the target's own.
    `requirements` are your own, and `on_event` is told how the run goes. The rest are the options of
    `conformance run`, except that no report files are written without `report_dir`.

    Raises UsageError or TargetError before anything is sent. On Ctrl-C it cleans up, and then raises
    KeyboardInterrupt.
    """
    options = _options(
        only=[only] if isinstance(only, str) else list(only) if isinstance(only, Iterable) else only,
        seed=seed,
        depth=depth,
        concurrency=concurrency,
        rate=rate,
        baseline=baseline,
        strict=strict,
        no_controls=no_controls,
        report_dir=report_dir,
        ledger_dir=ledger_dir,
        har=har,
    )
    own = list(requirements) if isinstance(requirements, Iterable) else None
    if own is None or not all(isinstance(each, Requirement) for each in own):
        raise UsageError("requirements must be a list of functions that @requirement has decorated")
    if on_event is not None and (not callable(on_event) or inspect.iscoroutinefunction(on_event)):
        raise UsageError("on_event must be a plain function, which is given each event")
    if app is not None:
        options = options.anchored()
    with files.superseding(options.report_dir):
        elsewhere = app is not None or base_url is not None
        source = _source_of(
            target, optional=loading.ADDRESSES if app is not None else ("base_url",) * elsewhere
        )
        plan = standard_plan(source.at(UNKNOWN_ADDRESS) if elsewhere else source, options, own)
        plan.check_names()
        conductor = Conductor(plan, [on_event] if on_event else [])
    with conductor, addressed(source, app, base_url) as source:
        report = conductor.carry_out(plan.with_source(source))
    if conductor.interrupted:
        raise KeyboardInterrupt
    return report


def _source_of(target: _Path | Mapping[str, Any] | Target, optional: tuple[str, ...]) -> loading.Source:
    if isinstance(target, Target):
        # Its values are final: a ${ in one of them is no variable.
        return loading.Source("target", target.model_dump(by_alias=True, exclude_unset=True, mode="json"))
    if isinstance(target, Mapping):
        return loading.from_document(dict(target), "target", optional=optional)
    if not isinstance(target, str | os.PathLike):
        raise UsageError("the target must be a path, a mapping or a Target")
    return loading.read(os.fspath(target), optional=optional)


def _options(**values: object) -> Options:
    plain: dict[str, Any] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()
    }
    kinds = get_type_hints(Options)
    for name, value in plain.items():
        try:
            TypeAdapter(kinds[name]).validate_python(value, strict=True)
        except ValidationError as error:
            raise UsageError(f"{name}: {error.errors()[0]['msg'].lower()}") from None
    return Options(**plain, option_prefix="")
