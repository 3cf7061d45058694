"""Which of the command's calls may reach the target. What is the command's own, the claims say."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext, Scope
from conformance.driver.calls import ObjectHandle
from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.delivery import Mishap
from conformance.history.messages import Exchange
from conformance.history.outcomes import outcome_of
from conformance.history.records import History, RequestOutcome
from conformance.inventory import cleanup, namesakes
from conformance.inventory.claims import Claim, Held, Standing
from conformance.inventory.gate import Gate
from conformance.spec.operations import Operation
from conformance.suites.client.creates import Census, OpenCreate, take_census, traits_sent
from conformance.suites.client.reading import ACTION, Pattern, values_like
from conformance.suites.client.trials import ClientCall

_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;]|$)")
Send = Callable[[ClientCall], Exchange]
"""It sets the call's `ok`, and raises NoEvidence only if nothing was sent."""


class Forbidden(Exception):
    """A call that must not reach the target."""


class Vanished(Exception):
    """The object that a write is aimed at has gone, and its id may be someone else's by now."""

    def __init__(self, refusal: Exchange | None) -> None:
        self.refusal = refusal
        """How the target says so, if it still does."""


class Aim(NamedTuple):
    claim: Claim
    held: Held


def allowances(lines: list[str]) -> list[Pattern]:
    """Raises ValueError for a line that is not "METHOD /path"."""
    patterns = [Pattern(Operation.model_validate(line.replace("*", "{any}"))) for line in lines]
    for pattern in patterns:
        pattern.telling = set(pattern.constants)
    return patterns


class WriteGuard:
    def __init__(self, run: RunContext) -> None:
        self._driver, self._inventory = run.driver, run.inventory
        self._allowed = allowances(run.driver.target.client.allow)
        # One set of claims serves every run, since a command may use the same name in each.
        self._scope = Scope(run, Gate(run.inventory), essential=True)
        self._touched: list[Claim] = []
        """The claims under which this run of the command has sent a create."""
        self._keys: set[str] = set()
        """Those of this run's creates that may have taken effect."""

    def forward(self, step: ClientCall, send: Send) -> Exchange:
        """Raises Forbidden or Vanished without sending, and NoEvidence if the command must be stopped."""
        resource = self._driver.target.resources.get(step.resource or "")
        if step.name == "create" and resource and (resource.id or "marker" in step.values):
            return self._create(step, send)
        aim = self.aim_of(step) if step.writes else None
        if step.needs_leave and not self._allows(step):
            raise Forbidden(
                f"the proxy stopped {_line(step)}, which the target file does not declare, so that it may do "
                f"anything. To let it through in every run, {_permission(step)}"
            )
        if aim:
            return self._write(step, aim, send)
        if step.writes and not self._allows(step):
            raise Forbidden(
                f"the proxy stopped {_line(step)}, a write to something that the command did not create. "
                f"To let it through in every run, {_permission(step)}"
            )
        return send(step)

    def _allows(self, step: ClientCall) -> bool:
        parents = {name: str(self._driver.named[name]) for name in self._driver.target.parents}
        matches = (pattern.match(step.request, dict(step.fields)) for pattern in self._allowed)
        return not _DOT_SEGMENT.search(unquote(step.request.path)) and any(
            values is not None and all(values.get(name, value) == value for name, value in parents.items())
            for values in matches
        )

    # What a call is aimed at

    def aim_of(self, step: ClientCall) -> Aim | None:
        """Whatever its standing. A freed id may have gone to a later object of the command's."""
        if _DOT_SEGMENT.search(unquote(step.request.path)) or step.name == "create":
            return None
        aims = (aim for aim in self._aims() if self._is_aimed_at(step, aim))
        return min(aims, key=lambda aim: aim.held.standing.value, default=None)

    def _aims(self) -> Iterator[Aim]:
        return (Aim(claim, held) for claim in self._scope.holdings.claims for held in claim.objects.values())

    def _is_aimed_at(self, step: ClientCall, aim: Aim) -> bool:
        claim, made = aim.claim, str(aim.held.id)
        operations = self._driver.target.resources[claim.resource].operations()
        if step.resource:
            by_id = any(op.uses("id") for name, op in operations.items() if name.startswith(step.name))
            named = step.values.get("id") == made if by_id else step.values.get("marker") == claim.marker
            same_place = all(step.values.get(name, value) == value for name, value in claim.parents.items())
            return step.resource == claim.resource and named and same_place
        for name, operation in operations.items():
            for slot in (
                slot for slot in operation.slots if slot.name == "id" and name in ("read", "delete")
            ):
                if slot.location[0] == "path" and "{id}" in operation.path.partition("?")[0]:
                    path = self._driver.calls[claim.resource].build(name, self._handle(aim)).request.path
                    if re.match(rf"{re.escape(path.rstrip('/'))}(?:$|[/:])", step.request.path):
                        return True
                elif ACTION in step.fields and made in values_like(step.fields, slot.field):
                    return True
        return False

    # Creates

    def catch_up(self) -> None:
        """Look for what the creates without a clear answer made."""
        for claim in self._scope.holdings.claims:
            self._attribute(claim)

    def _attribute(self, claim: Claim) -> list[Held]:
        if not (claim.borrowed and claim.borrowed.open):
            return []
        taken = namesakes.attribute(self._resource(claim.resource), claim, claim.borrowed)
        if taken:
            self._touched.append(claim)
            self._inventory.record(claim)
        return taken

    def _create(self, step: ClientCall, send: Send) -> Exchange:
        resource, census = self._resource(step.resource or ""), self._census(step)
        claim, create = self.before_create(step, census)
        try:
            answer = send(step)
        except NoEvidence:
            create.made_nothing()
            raise
        if self._had_no_effect(answer):
            create.made_nothing()
            return answer
        replayed = step.key in self._keys
        self._keys.update(filter(None, [step.key]))
        made = create.reported(answer) if step.ok else None
        if made is None:
            step.made = next((held.id for held in self._attribute(claim)), None)
            if step.ok and step.made is None and not (replayed and claim.objects):
                create.not_found()
        elif str(made) in self._ids(resource.name, claim.parents, lambda standing: standing.may_remain):
            create.made_nothing()
        elif replayed and resource.resource.id and str(made) in claim.objects:
            # The stored answer names an object that has gone since.
            create.made_nothing()
        elif create.was_there_before(made):
            create.made_nothing()
            if not self._allows(step):
                raise NoEvidence(
                    f"a create was answered with {resource.name} {made}, which was there before and may have "
                    "been changed; it is not deleted. Give the command values that no object has"
                )
        else:
            create.admit(made, says_new=answer.status == 201, replayed=replayed)
        return answer

    def _census(self, step: ClientCall) -> Census:
        """Raises Forbidden if the create might overwrite what is not the command's."""
        resource, parents = self._resource(step.resource or ""), self._parents(step)
        name = step.values.get("marker")
        for aim in self._aims():
            if (aim.claim.resource, aim.claim.marker) == (resource.name, name):
                self._settle_standing(aim)
        ours = self._ids(resource.name, parents, lambda standing: standing is Standing.OURS)
        census = take_census(resource, name, parents, ours)
        if self._allows(step):
            return census
        stopped = f"the proxy stopped a create: a {resource.name} named {name}"
        if census.namesakes:
            raise Forbidden(
                f"{stopped} was there before, and might be overwritten. Use another name, or "
                f"{_permission(step)}"
            )
        at_its_name = resource.resource.id is None and name not in ours
        unseen = at_its_name and census.namesakes is None and not namesakes.is_unique(resource, name or "")
        if census.failure or unseen:
            why = census.failure or "the resource has neither a read nor a list"
            raise Forbidden(f"{stopped} may be there already, but {why}. Mend that, or {_permission(step)}")
        return census

    def before_create(self, step: ClientCall, census: Census) -> tuple[Claim, OpenCreate]:
        """The claim is under the command's own name for the object, by which a sweep can find it."""
        assert step.resource
        name, parents = step.values.get("marker") or self._driver.markers.new(), self._parents(step)
        claim = self._scope.holdings.claim(step.resource, name, parents)
        self._touched.append(claim)
        if not census.namesakes:
            self._driver.claim_name(name)
        return claim, OpenCreate(self._scope, self._resource(step.resource), claim, step, census)

    def _ids(self, resource: str, parents: Mapping[str, str], wanted: Callable[[Standing], bool]) -> set[str]:
        return {
            str(held.id)
            for claim, held in self._aims()
            if (claim.resource, claim.parents) == (resource, parents) and wanted(held.standing)
        }

    # Writes to the command's objects

    def _settle_standing(self, aim: Aim) -> None:
        claim, held = aim
        resource = self._resource(claim.resource)
        if held.standing is Standing.DELETED:
            self._await_absence(aim)
        elif held.standing.may_remain and held.standing is not Standing.OURS:
            try:
                cleanup.confirm(resource, claim, held)
            except NoEvidence as error:
                claim.failure = f"left alone, since {error}"

    def _write(self, step: ClientCall, aim: Aim, send: Send) -> Exchange:
        claim, held = aim
        if held.standing.may_remain:
            self._settle_standing(aim)
        if not held.standing.may_remain:
            raise Vanished(self._refusal_at(aim))
        if held.standing is not Standing.OURS:
            if self._allows(step):
                return send(step)
            raise Forbidden(
                f"the proxy stopped {_line(step)}: that object may not be the command's, and is "
                f"{claim.failure}"
            )
        assert claim.borrowed
        marked, traits = held.marked, claim.borrowed.shown.get(str(held.id), {})
        if step.name in ("delete", "other"):
            held.standing = Standing.FORMER
        if step.name != "delete":
            # It may give the object other values, or another name.
            held.marked, claim.borrowed.shown[str(held.id)] = False, {}
        claim.borrowed.dated = time.time()
        self._inventory.record(claim)
        try:
            answer = send(step)
        except NoEvidence:
            held.standing, held.marked = Standing.OURS, marked
            raise
        if answer.status in (404, 410):
            held.standing = Standing.FORMER
        elif self._had_no_effect(answer):
            held.standing = Standing.OURS
        elif step.ok and step.name == "delete":
            held.standing = Standing.DELETED
        if step.name != "delete":
            self._look_again(aim, {*traits, *traits_sent(step)})
        self._inventory.record(claim)
        return answer

    def _look_again(self, aim: Aim, fields: set[str]) -> None:
        """Note what the object shows after a write, by which it can be told from a later one."""
        claim, held = aim
        assert claim.borrowed
        resource = self._resource(claim.resource)
        with suppress(NoEvidence):
            found = namesakes.at(resource, claim.marker, claim.parents, held.id)
            if not found and held.standing is Standing.FORMER:
                held.standing = Standing.GONE
            elif found and namesakes.shows_name(resource, found[held.id], claim.marker, held.id):
                shown = namesakes.traits_of(found[held.id])
                claim.borrowed.shown[str(held.id)] = {name: shown[name] for name in fields & set(shown)}
                held.marked = True

    def _refusal_at(self, aim: Aim) -> Exchange | None:
        resource = self._resource(aim.claim.resource)
        read = resource.inspect(self._handle(aim)) if resource.has("read") else None
        return read.exchange if read and read.refused and resource.is_gone(read) else None

    def _had_no_effect(self, answer: Exchange) -> bool:
        refused = outcome_of(answer, self._driver.target.contract) is RequestOutcome.REFUSED
        return (refused and answer.status < 500) or answer.mishap is Mishap.UNSENT

    def change(self, step: ClientCall) -> bool:
        """Update a call's object behind the command's back, so that the version which it holds is stale."""
        if (aim := self.aim_of(step)) is None:
            return False
        self._settle_standing(aim)
        api, thing = Api(self._scope, aim.claim.resource), self._handle(aim)
        if not (api.resource.update and api.resource.read and aim.held.standing is Standing.OURS):
            return False
        assert aim.claim.borrowed
        aim.claim.borrowed.shown.pop(str(thing.id), None)
        self._inventory.record(aim.claim)
        before = api.owner.read(thing).version
        return api.owner.update(thing, api.edit(thing), before).ok and api.owner.read(thing).version != before

    # The end of a run

    def clear(self) -> None:
        """Delete the run's objects, the latest first, since one may lie inside another."""
        scope = self._scope
        self.catch_up()
        claims, self._touched, self._keys = list(dict.fromkeys(self._touched[::-1])), [], set()
        for claim in claims:
            cleanup.delete_known(self._resource(claim.resource), claim)
            for held in claim.remaining:
                held.standing = Standing.FORMER  # By the next run, its id may be someone else's.
            self._inventory.hand_back(claim)
        for aim in list(self._aims()):
            if not aim.held.standing.may_remain:
                if aim.held.standing is Standing.DELETED and not self._driver.halt:
                    self._await_absence(aim)
                del aim.claim.objects[str(aim.held.id)]
        self._scope = replace(scope, history=History(), upkeep=History())
        self._driver.file([*scope.history, *scope.upkeep])

    def _await_absence(self, aim: Aim) -> None:
        """The command may use the same name again."""
        (claim, held), resource = aim, self._resource(aim.claim.resource)
        limits, declared = resource.target.timeouts, resource.resource

        def is_read() -> bool:
            found = namesakes.at(resource, claim.marker, claim.parents, held.id)
            return bool(found) and namesakes.shows_name(resource, found[held.id], claim.marker, held.id)

        def is_listed() -> bool:
            return str(held.id) in map(str, namesakes.listed(resource, claim.marker, claim.parents))

        with suppress(NoEvidence):
            if declared.read:
                resource.poll(
                    is_read, lambda there: not there, limits.ready if declared.ready else limits.settle
                )
            if declared.listing and not declared.gone:
                resource.poll(is_listed, lambda there: not there, max(limits.list, declared.listing.lag))

    def _resource(self, name: str) -> ResourceDriver:
        return ResourceDriver(self._driver, name, self._scope.upkeep, essential=True)

    def _handle(self, aim: Aim) -> ObjectHandle:
        return cleanup.handle_of(self._resource(aim.claim.resource), *aim)

    def _parents(self, step: ClientCall) -> dict[str, str]:
        return {name: value for name, value in step.values.items() if name in self._driver.target.parents}


def _line(step: ClientCall) -> str:
    query = "&".join(f"{name}={value}" for name in step.telling for value in step.fields.get(name, [])[:1])
    return f"{step.request.method} {step.request.path}{'?' * bool(query)}{query}"


def _permission(step: ClientCall) -> str:
    return f'add to the target file: [client] allow = ["{_line(step)}"]'
