"""Running the command: one run at a time, each disturbance once, and the target cleaned in between."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext, Scope
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange
from conformance.history.outcomes import outcome_of
from conformance.history.records import Purpose, Record
from conformance.spec.contract import RefusalName
from conformance.spec.effects import Effect
from conformance.suites.client import forging, process
from conformance.suites.client.guard import WriteGuard
from conformance.suites.client.interceptor import Crew, Interceptor
from conformance.suites.client.reading import Reader
from conformance.suites.client.relay import Relay, origin
from conformance.suites.client.samples import Samples
from conformance.suites.client.trials import CALLER, ClientCall, Disturbance, Kind, Trial
from conformance.transport.proxy import Proxy

WRITES_PER_ROUTE = {"quick": 1, "standard": 5, "deep": 50}
SHOWN_OUTPUT = 600
REDACTED_OUTPUT = 20_000


@dataclass(frozen=True)
class Invocation:
    command: Sequence[str]
    environment: Mapping[str, str]
    seconds: float
    stand_in: bool = False
    """The target is the reference server, for which the command has no credentials of its own."""


class Harness:
    def __init__(self, run: RunContext, invocation: Invocation) -> None:
        self.runs = 0
        self.guard = WriteGuard(run)
        self.problems: list[str] = []
        driver = self._driver = run.driver
        self._depth, self._invocation = run.options.depth, invocation
        relay = Relay(driver, stand_in=invocation.stand_in)
        reader = Reader(driver.target, driver.sender.base_url, stand_in=invocation.stand_in)
        self._crew = Crew(driver, reader, self.guard, relay)
        self._samples = Samples(run)
        self._trials: dict[tuple[Disturbance | None, bool, int], Trial] = {}
        self._ended = ""
        self._stopped: set[str] = set()
        self._lock = threading.RLock()

    def undisturbed(self) -> Trial:
        """The first run, however it ended."""
        return self.trial(None)

    def calls(self) -> list[ClientCall]:
        """Those worth disturbing. Raises NoEvidence unless the undisturbed run went well."""
        first = self.undisturbed()
        if first.trouble:
            raise NoEvidence(first.trouble)
        chosen, seen = [], Counter[str]()
        for step, following in zip(first.steps, [*first.steps[1:], None], strict=True):
            seen[step.route] += 1
            # The next poll cannot be told from a retry.
            polling = not step.writes and following is not None and following.content == step.content
            limit = WRITES_PER_ROUTE[self._depth] if step.writes else 1
            if step.name != "login" and not polling and seen[step.route] <= limit:
                chosen.append(step)
        return chosen

    def disturbance(
        self, kind: Kind, call: ClientCall, refusal: RefusalName | None = None, status: int | None = None
    ) -> Disturbance:
        return Disturbance(kind, call, refusal, status)

    def statuses(self, refusal: RefusalName) -> list[int]:
        return forging.statuses(self._driver.target.contract, refusal)

    def trial(self, disturbance: Disturbance | None, *, reworded: bool = False, repeat: int = 0) -> Trial:
        """Raises CannotStage, or NoEvidence once the command may not be run again."""
        with self._lock:
            key = (disturbance, reworded, repeat)
            if key not in self._trials:
                if self._ended:
                    raise NoEvidence(self._ended)
                first = self.undisturbed() if key != (None, False, 0) else None
                self._trials[key] = self._run(Trial(disturbance, first), reworded)
            return self._trials[key]

    def ending(self, trial: Trial) -> str:
        """How a run ended, with the last of its output."""
        # Redacted before it is cut, so that no part of a secret is left unrecognised.
        output = self._driver.redactor.text(trial.output[-REDACTED_OUTPUT:]).strip()
        shown = f"…{output[-SHOWN_OUTPUT:]}" if len(output) > SHOWN_OUTPUT else output
        ended = "was stopped" if trial.exit_code is None else f"exited {trial.exit_code}"
        return f"it {ended}, and printed" + (f": {shown}" if shown else " nothing")

    def _run(self, trial: Trial, reworded: bool) -> Trial:
        driver, invocation = self._driver, self._invocation
        interceptor = Interceptor(self._crew, trial, self._prepare(trial.disturbance), reworded=reworded)
        driver.halt.pause()
        self.runs += 1
        self._crew.relay.next_run()
        try:
            with Proxy(origin(driver.sender.base_url), interceptor.decide) as proxy:
                interceptor.url = proxy.url
                trial.exit_code, trial.output = process.execute(
                    invocation.command,
                    invocation.environment,
                    self._variables(proxy.url),
                    invocation.seconds,
                    lambda: interceptor.fatal or driver.halt,
                )
        except NoEvidence as error:
            interceptor.fatal = str(error)
        finally:
            self.guard.clear()
        driver.halt.pause()
        # A script that goes on after a refusal, with an empty id, is still worth judging.
        when = f"after {trial.disturbance}, " if trial.disturbance else ""
        self.problems += [
            when + why for why in dict.fromkeys(interceptor.stopped) if why not in self._stopped
        ]
        self._stopped.update(interceptor.stopped)
        if interceptor.stopped and not trial.undisturbed:
            trial.trouble = self._ended = interceptor.stopped[0]
        elif problem := interceptor.fatal or self._problem(trial):
            trial.trouble = self._ended = problem
            self.problems.append(problem)
        elif trial.exit_code is None:
            trial.trouble = f"after {trial.disturbance}, the command was still trying when --timeout ran out"
        elif trial.disturbance and not trial.reached:
            trial.trouble = f"{trial.disturbance} did not come about: the command or the target did otherwise"
        return trial

    def _prepare(self, disturbance: Disturbance | None) -> Exchange | None:
        """Find out before the run whether it can be staged, and return the target's own refusal if known."""
        if disturbance is None:
            return None
        contract, call, refusal = self._driver.target.contract, disturbance.call, disturbance.refusal
        if disturbance.kind == "degraded" and contract.deployment:
            forging.degraded(call.exchange, contract.deployment, "any")
        if refusal is None or (refusal == "key_completed" and not call.signed):
            return None
        if (
            refusal == "stale_version"
            and call.own
            and self._driver.target.resources[call.resource or ""].update
        ):
            return None
        sample = self._samples.of(refusal, call.resource or next(iter(self._driver.target.resources)))
        forging.refusal(contract, refusal, xml=forging.is_xml(call.exchange), sample=sample)
        return sample

    def _problem(self, trial: Trial) -> str:
        planned = trial.disturbance
        when = f"after {planned}" if planned else "undisturbed"
        if trial.exit_code is None and not (planned and planned.kind == "lasting"):
            limit = f"{self._invocation.seconds:g} s (--timeout)"
            return f"{when}, the command did not end within {limit}; {self.ending(trial)}"
        if trial.undisturbed:
            return ""
        if not trial.steps:
            hint = "in an argument, write it in single quotes"
            return f"the command made no call to $CONFORMANCE_URL ({hint}); {self.ending(trial)}"
        if trial.exit_code:
            last = trial.steps[-1].exchange
            answer = last.status or f"no answer ({last.error})"
            return f"undisturbed, the command failed; its last call got {answer}; {self.ending(trial)}"
        if not trial.served:
            statuses = ", ".join(sorted({str(step.exchange.status or "no answer") for step in trial.steps}))
            what = f"every call was refused or got an empty answer ({statuses})"
            return f"undisturbed, {what}; {self.ending(trial)}"
        return ""

    def _variables(self, proxy: str) -> dict[str, str]:
        driver, environment = self._driver, self._invocation.environment
        address = urlsplit(proxy)
        direct = ",".join(
            filter(None, [environment.get("no_proxy", environment.get("NO_PROXY")), address.hostname])
        )
        variables = {
            "CONFORMANCE_URL": proxy + urlsplit(driver.sender.base_url).path,
            "CONFORMANCE_HOST": address.netloc,
            "CONFORMANCE_RUN": f"{driver.run_id}r{self.runs}",
            "no_proxy": direct,
            "NO_PROXY": direct,
        }
        variables |= {
            f"CONFORMANCE_{name.upper()}": str(driver.named[name]) for name in driver.target.parents
        }
        owner = driver.target.callers["owner"]
        if self._invocation.stand_in and owner.bearer:
            variables["CONFORMANCE_TOKEN"] = owner.bearer
        if self._invocation.stand_in and owner.access_key:
            variables["CONFORMANCE_ACCESS_KEY_ID"] = owner.access_key.id
            variables["CONFORMANCE_ACCESS_KEY_SECRET"] = owner.access_key.secret
        return variables


class ClientApi(Api):
    """What the requirements on a command are given."""

    def __init__(self, scope: Scope, name: str, harness: Harness) -> None:
        super().__init__(scope, name)
        self.harness = harness
        self.judged: list[Trial] = []
        """The runs on which the requirement rests."""
        self.reworded = False
        """Whether one of them has been compared with a run in which a message had other words."""

    def record(self, call: ClientCall) -> Record:
        """A call as the command made it, with the response that the command got."""
        declared = call.resource and self.run.driver.calls[call.resource].operations.get(call.name)
        effect = declared.effect if declared else Effect.UNDECLARED if call.writes else Effect.READS
        outcome = outcome_of(call.exchange, self.contract)
        return Record(call.exchange, outcome, CALLER, Purpose.STAGED, call.resource or "", call.name, effect)
