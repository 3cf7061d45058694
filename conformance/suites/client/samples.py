"""The target's own refusals, drawn out on objects of the suite's.

A command that branches on an unpublished error key must be shown the real one.
"""

from contextlib import nullcontext, suppress

from conformance.authoring.api import Api
from conformance.authoring.barrier import ControlBarrier
from conformance.authoring.context import RunContext
from conformance.driver.responses import Response
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange
from conformance.spec.contract import RefusalName
from conformance.suites.client.trials import CannotStage
from conformance.transport.sender import ANONYMOUS

RACERS = 4
RACES = 3
# These share a status with others, so a made-up key would send a correct command down the wrong branch.
_TOLD_BY_KEY = ("key_in_flight", "key_completed", "key_mismatch", "stale_version")


class Samples:
    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._known: dict[tuple[str, RefusalName], Exchange | None] = {}

    def of(self, name: RefusalName, resource: str) -> Exchange | None:
        """None if the contract says enough to write the refusal."""
        contract = self._run.driver.target.contract
        sample = self._sample(name, resource)
        if not sample and name in _TOLD_BY_KEY and contract.errors.key and not contract.refusal(name).key:
            raise CannotStage(f"the target's own {name} could not be drawn out; set refusals.{name}.key")
        return sample

    def _sample(self, name: RefusalName, resource: str) -> Exchange | None:
        if (resource, name) not in self._known:
            answer = None
            with self._run.scope(ControlBarrier(1)) as scope, suppress(NoEvidence):
                answer = self._provoke(Api(scope, resource), name)
            self._known[resource, name] = answer.exchange if answer and answer.fits(name) else None
        return self._known[resource, name]

    def _provoke(self, api: Api, name: RefusalName) -> Response | None:
        first, key = api.parameters(), api.new_key()
        match name:
            case "unauthorized":
                return api.owner.using(ANONYMOUS, "without credentials").read(api.absent(first))
            case "not_found":
                return api.owner.read(api.absent(first))
            case "bad_request" if api.resource.invalid:
                return api.owner.send(api.calls.create(first, replacing=api.resource.invalid[0]))
            case "key_completed" | "key_mismatch":
                api.owner.create(first, key).require_success()
                return api.owner.create(first if name == "key_completed" else api.another(first), key)
            case "key_in_flight" if api.contract.errors.key and not api.contract.refusal(name).key:
                return self._in_flight(api)
            case "stale_version":
                thing = api.make(first)
                version = api.owner.read(thing).version
                api.owner.update(thing, api.edit(thing)).require_success()
                return api.owner.update(thing, api.edit(thing), version)
        return None

    def _in_flight(self, api: Api) -> Response | None:
        done = self._sample("key_completed", api.name)
        done_key = done and done.select_text(api.contract.errors.key)
        slowed = not self._run.options.no_controls and api.target.controls.slow_writes
        with api.control("slow_writes") if slowed else nullcontext():
            for _ in range(RACES):
                call = api.calls.create(api.parameters())
                for answer in api.owner.race([call] * api.room(RACERS, least=2)):
                    if answer.fits("key_in_flight") and answer.error_key != done_key:
                        return answer
        return None
