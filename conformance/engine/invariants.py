"""Showing every response of a process to the rules that hold of them all."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from conformance.authoring.api import Api
from conformance.authoring.requirements import Invariant
from conformance.driver.responses import Response
from conformance.driver.violations import Violation
from conformance.engine.plan import Task
from conformance.history.records import Purpose


@dataclass(frozen=True)
class Checked:
    applied: set[str]
    """The tasks, by name, whose rule had something to judge."""
    violations: dict[str, Violation]


class Invariants:
    """It owns the rules' memory, which spans the examples and resources of one process."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks, self._renewals = list(tasks), 0
        self._rules = self._new_rules()
        self._lock = threading.Lock()

    def _new_rules(self) -> dict[str, list[tuple[str, Invariant]]]:
        rules: dict[str, list[tuple[str, Invariant]]] = {}
        instances: dict[str, Invariant] = {}
        for task in self._tasks:
            if rule := task.requirement.invariant:
                instance = instances.setdefault(task.requirement.id, rule())
                rules.setdefault(task.subject, []).append((task.name, instance))
        return rules

    def check(self, api: Api, renewals: int) -> Checked:
        """`renewals` is how many tokens had been renewed when the example began."""
        checked = Checked(set(), {})
        responses = list(judged_responses(api)) if self._rules else []
        apis = {
            name: api if name == api.name else api.sibling(name)
            for name in {each.resource for each in responses}
        }
        with self._lock:
            # What a caller was told while its token was dead must not be compared with later answers.
            if self._renewals != len(api.run.driver.renewals):
                self._rules, self._renewals = self._new_rules(), len(api.run.driver.renewals)
            rules = self._rules if renewals == self._renewals else self._new_rules()
            for response in responses:
                for name, rule in rules.get(response.resource, ()):
                    try:
                        if rule.check(apis[response.resource], response):
                            checked.applied.add(name)
                    except Violation as violation:
                        # A server error that passes by itself is contention, but what it gives away is out.
                        if not response.transient or (violation.certain and response.status != 401):
                            checked.applied.add(name)
                            checked.violations.setdefault(name, violation)
        return checked


def judged_responses(api: Api) -> Iterator[Response]:
    """Those of an example that are certainly the API's own, and under its contract."""
    for record in api.scope.history:
        if not isinstance(record, Response) or record.purpose not in (Purpose.TRIAL, Purpose.PAGE):
            continue
        if record.accepted:
            if record.purpose is Purpose.TRIAL:
                yield record
        # A gateway's own refusal has a requirement of its own, and throttling is never a violation.
        elif api.arrivals(record) != [] and record.refused and not record.throttled:
            yield record
