"""Whether the controls of the hard moments do what they stand for."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.driver.violations import NothingToJudge
from conformance.errors import NoEvidence
from conformance.suites.api.hard_moments import fail_after_commit, require_shut_out
from conformance.suites.api.in_flight import SLOW_SECONDS, duration, not_slowed
from conformance.suites.api.writes import KeyedWrite, keyed_writes, prepared


def idle_controls(run: RunContext, names: Collection[str]) -> Iterator[str]:
    """For `conformance check`: why a control that switches does not do what it stands for."""

    def shut_out(write: KeyedWrite) -> None:
        with write.api.control("access_revoked"):
            require_shut_out(write.caller.risk(write.call))

    def slowed(write: KeyedWrite) -> None:
        with write.api.control("slow_writes"):
            if duration(write.send()) < SLOW_SECONDS:
                raise not_slowed(write)

    tryouts = {"slow_writes": slowed, "fail_after_commit": fail_after_commit, "access_revoked": shut_out}
    for name, tryout in tryouts.items():
        switch = getattr(run.driver.target.controls, name)
        for resource in (switch.resources or run.driver.target.resources) if name in names else ():
            with run.scope(ControlBarrier(1)) as scope, suppress(NothingToJudge):
                api = Api(scope, resource)
                try:
                    for kind in keyed_writes(api)[:1] if api.has("create") else ():
                        tryout(prepared(api, kind, api.parameters()))
                except NoEvidence as error:
                    yield str(error)
