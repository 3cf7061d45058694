"""The proxy's part in one run: recording each call, guarding the target, and disturbing one call."""

import asyncio
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from conformance.driver.driver import Driver
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange
from conformance.history.outcomes import is_declared, is_success
from conformance.suites.client import forging, privacy
from conformance.suites.client.guard import Forbidden, Vanished, WriteGuard
from conformance.suites.client.reading import Reader
from conformance.suites.client.relay import Relay, origin
from conformance.suites.client.trials import MAX_ATTEMPTS, RETRY_AFTER_SECONDS, ClientCall, Disturbance, Trial
from conformance.transport.proxy import Arrival, Handling, Reply

MAX_CALLS = 2000
_UNANSWERED = Handling(answer=Reply(502), drop=True)


@dataclass(frozen=True)
class Crew:
    """What lasts from one run to the next."""

    driver: Driver
    reader: Reader
    guard: WriteGuard
    relay: Relay


class Interceptor:
    def __init__(self, crew: Crew, trial: Trial, sample: Exchange | None, *, reworded: bool) -> None:
        self.url = ""
        """The proxy's own origin."""
        self.fatal = ""
        """Why the command must be stopped, and not run again."""
        self.stopped: list[str] = []
        """The writes that were kept from the target."""
        self._driver, self._reader, self._guard, self._relay = (
            crew.driver,
            crew.reader,
            crew.guard,
            crew.relay,
        )
        self._contract, self._origin = crew.driver.target.contract, origin(crew.driver.sender.base_url)
        self._trial, self._sample, self._reworded = trial, sample, reworded
        self._turns: Counter[str] = Counter()
        self._hits = 0
        self._in_progress: ClientCall | None = None
        self._looked = False
        self._deletes: dict[tuple[str, object], Exchange] = {}
        """The answers to keyed deletes, by key and content."""
        self._lock = threading.Lock()
        if trial.undisturbed and (planned := trial.disturbance):
            alike = [step for step in trial.undisturbed.steps if step.route == planned.call.route]
            self._cue = alike.index(planned.call) + 1

    async def decide(self, arrival: Arrival) -> Handling:
        try:
            return await asyncio.to_thread(self._handle, arrival)
        except Exception as error:
            # The claims may now be behind the target, so no further call can be judged safe.
            self.fatal = f"the suite crashed: {error!r}"
            return _UNANSWERED

    def _handle(self, arrival: Arrival) -> Handling:
        with self._lock:
            if len(self._trial.steps) >= MAX_CALLS:
                self.fatal = self.fatal or f"the command was stopped after {MAX_CALLS:,} calls in one run"
            target = self._local_target(arrival.target)
            if self.fatal or target is None:
                self.fatal = self.fatal or "the command asked the proxy for a host that is not the target's"
                return _UNANSWERED
            url = self._origin + target
            step = self._read(replace(arrival.exchange, url=url))
            try:
                answer = self._answer(step)
            except Forbidden as why:
                self.stopped.append(str(why))
                answer = forging.refusal(self._contract, "permission_denied", xml=self._xml, message=str(why))
                answer.note = "stopped by the proxy"
            except NoEvidence as error:
                self.fatal = str(error)
                return _UNANSWERED
            if self._reworded:
                answer = forging.reworded(answer, self._contract)
            told = {
                name: getattr(answer, name)
                for name in ("status", "headers", "content", "mishap", "error", "note")
            }
            step.exchange = replace(step.exchange, **told, answered=time.monotonic())
            return Handling(answer=self._outgoing(answer)) if answer.status else _UNANSWERED

    @property
    def _xml(self) -> bool:
        return any(forging.is_xml(each.exchange) for each in self._trial.steps)

    def _local_target(self, target: str) -> str | None:
        """A whole address comes from a command that uses us as its HTTP proxy."""
        if target.startswith("/"):
            return target
        found = re.fullmatch(r"http://([^/?]*)(/.*)", target)
        address = urlsplit(self._origin)
        hosts = (address.netloc, address.hostname, urlsplit(self.url).netloc)
        return found[2] if found and found[1] in hosts else None

    def _read(self, exchange: Exchange) -> ClientCall:
        readings = self._reader.readings(exchange)
        if readings[0].writes:
            self._guard.catch_up()
        aims = ((step, self._guard.aim_of(step)) for step in readings)
        own = next((step for step, aim in aims if aim and aim.held.standing.may_remain), None)
        step = own or readings[0]
        step.own = own is not None
        privacy.learn_request(self._driver, step)
        self._trial.steps.append(step)
        self._turns[step.route] += 1
        return step

    def _answer(self, step: ClientCall) -> Exchange:
        if self._in_progress and (step.writes or self._looked):
            waiting, self._in_progress = self._in_progress, None
            self._forward(waiting)
        self._looked = self._in_progress is not None
        planned = self._trial.disturbance
        if planned is None:
            return self._forward(step)
        if planned.kind == "degraded" and self._hits:
            return self._degrade(step)[0]
        on_route = step.route == planned.call.route
        lasts = planned.kind == "lasting" and 0 < self._hits <= MAX_ATTEMPTS
        if on_route and (lasts or self._turns[step.route] == self._cue):
            return self._disturb(step, planned)
        return self._forward(step)

    def _disturb(self, step: ClientCall, planned: Disturbance) -> Exchange:
        self._hits += 1
        if planned.kind == "degraded":
            answer, step.disturbed = self._degrade(step)
            return answer
        step.disturbed = True
        if planned.kind == "lost":
            real = self._forward(step)
            return Exchange(note=f"the target answered {real.status}, and the proxy dropped that")
        assert planned.refusal
        if real_refusal := self._cause(step, planned):
            step.disturbed = is_declared(real_refusal, self._contract, planned.refusal)
            return real_refusal
        xml = forging.is_xml(planned.call.exchange)
        answer = forging.refusal(
            self._contract, planned.refusal, xml=xml, sample=self._sample, status=planned.status
        )
        if planned.kind == "retry_after":
            answer.headers["retry-after"] = str(RETRY_AFTER_SECONDS)
        return replace(answer, note="staged by the proxy")

    def _cause(self, step: ClientCall, planned: Disturbance) -> Exchange | None:
        """Make a conflict true, so that what the command reads next agrees with what it was told."""
        if planned.refusal == "key_in_flight":
            # The object appears only after the command has looked for it once.
            self._in_progress = step
        elif planned.refusal == "key_completed":
            self._forward(step)
            if not step.signed:
                # A copy, so that the call keeps what its first sending did.
                return replace(self._forward(replace(step)), note="the proxy sent this request twice")
        elif planned.refusal == "stale_version":
            self._trial.version_moved = self._guard.change(step)
            if self._trial.version_moved:
                return replace(self._forward(step), note="the proxy had changed the object first")
        return None

    def _degrade(self, step: ClientCall) -> tuple[Exchange, bool]:
        """An environment stays down for the rest of the run. Also says whether the answer was changed."""
        answer, deployment = self._forward(step), self._contract.deployment
        assert deployment
        self._hits += step.writes
        if not (step.ok and answer.select_text(deployment.status)) or self._hits > MAX_ATTEMPTS:
            return answer, False
        environment = (self._driver.target.deployment.environments or ["production"])[-1]
        return replace(forging.degraded(answer, deployment, environment), note="degraded by the proxy"), True

    def _forward(self, step: ClientCall) -> Exchange:
        try:
            answer = self._guard.forward(step, self._send)
        except Vanished as vanished:
            return self._answer_for_vanished(step, vanished.refusal)
        if step.ok and step.key and step.name == "delete":
            self._deletes[step.key, step.content] = answer
        return answer

    def _send(self, step: ClientCall) -> Exchange:
        answer = self._relay.send(step)
        step.ok = is_success(answer, self._contract)
        privacy.learn_answer(self._driver, step, answer)
        return answer

    def _answer_for_vanished(self, step: ClientCall, refusal: Exchange | None) -> Exchange:
        """What the target would say if nobody had taken the id since."""
        answer = self._deletes.get((step.key or "", step.content))
        step.ok = answer is not None
        if answer is None:
            answer = forging.refusal(
                self._contract, "not_found", xml=self._xml, sample=refusal, message="Not found."
            )
        return replace(answer, note="answered by the proxy, since the object has gone")

    def _outgoing(self, answer: Exchange) -> Reply:
        """Addresses of the target become ours, or the command would follow them past the proxy."""
        address = re.compile(rf"{re.escape(self._origin)}(?![\w.:-])")
        headers = [
            (name, address.sub(self.url, each))
            for name, value in answer.headers.items()
            for each in (re.split(r", (?=[^\s;=]+=)", value) if name == "set-cookie" else [value])
            if name != "content-encoding"
        ]
        content = re.sub(address.pattern.encode(), self.url.encode(), answer.content)
        return Reply(answer.status, tuple(headers), content)
