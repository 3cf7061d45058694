"""The target file under pytest, where a fixture may supply its address and its variables after collection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pytest

from conformance.addressing import UNKNOWN_ADDRESS, addressed
from conformance.options import UsageError
from conformance.pytest_plugin import fixtures
from conformance.pytest_plugin.items import TaskItem
from conformance.spec import loading
from conformance.spec.loading import Source, TargetError
from conformance.spec.target import Target


@dataclass(frozen=True)
class TargetFile:
    source: Source
    """Good enough to plan with."""
    unresolved: str = ""
    """What is wrong with it, unless a fixture supplies what it lacks."""

    @classmethod
    def read(cls, path: str) -> Self:
        """Raises TargetError for what no fixture can mend."""
        try:
            source = loading.read(path)
            source.target()
        except TargetError as error:
            source = loading.read(
                path, optional=[field.alias or name for name, field in Target.model_fields.items()]
            )
            unaddressed = "base_url" not in source.document
            return cls(source.at(UNKNOWN_ADDRESS) if unaddressed else source, str(error))
        return cls(source)

    def check(
        self, items: list[TaskItem], collectors: Sequence[pytest.Collector], *, after_own_tests: bool = False
    ) -> bool:
        """Whether fixtures of the project take part. Raises UsageError for what none of them can mend."""
        for name in fixtures.wrongly_scoped(items[0]) if items else ():
            raise UsageError(
                f'the fixture {name} must have scope="session", since one run serves all the requirements'
            )
        if items and (rivals := fixtures.rival_addresses(items[0], collectors)):
            raise UsageError(
                f"more than one fixture says what to judge: {', '.join(rivals)}. Keep one of them, or give "
                "pytest only the directory whose API is meant"
            )
        takes_fixtures = bool(items and fixtures.of_project(items[0]))
        if self.unresolved and not (takes_fixtures or after_own_tests):
            raise UsageError(
                f"{self.unresolved}\nIf a fixture is to supply this, it must be {fixtures.APP}, "
                f"{fixtures.BASE_URL}, or an autouse session fixture in a conftest.py above all your tests."
            )
        return takes_fixtures

    @contextmanager
    def resolved(self, item: TaskItem) -> Iterator[Source]:
        """Once an item's fixtures have run. Raises UsageError or TargetError."""
        source, app, base_url = (
            self.source,
            item.funcargs.get(fixtures.APP),
            item.funcargs.get(fixtures.BASE_URL),
        )
        for name in (fixtures.APP, fixtures.BASE_URL):
            if name in item.funcargs and item.funcargs[name] is None:
                raise UsageError(f"the fixture {name} gave None; it must return or yield its value")
        # A fixture may have set variables. A worker on another machine has only what it was sent.
        path = Path(item.config.invocation_params.dir, source.path)
        if (self.unresolved or fixtures.of_project(item)) and path.is_file():
            unneeded = loading.ADDRESSES if app is not None else ("base_url",) * (base_url is not None)
            source = loading.read(path, optional=unneeded)
        with addressed(source, app, base_url) as source:
            yield source
