"""The preflight: each operation once, so that a wrong target file is one message and not fifty failures."""

import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress

from conformance.authoring import proofs
from conformance.authoring.api import Api
from conformance.authoring.context import RunContext
from conformance.driver import envelopes, identifiers, listing, paging
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.capabilities import Capabilities
from conformance.driver.excerpts import shown_body
from conformance.driver.parameters import Edit, Parameters
from conformance.driver.responses import Response
from conformance.engine.doubts import doubts_in
from conformance.errors import Halted, NoEvidence
from conformance.history.records import OWNER
from conformance.inventory import ownership
from conformance.spec.effects import Effect
from conformance.spec.placeholders import leaves
from conformance.suites.api import probes, proposals
from conformance.transport.sender import Sending

# Before each further try. One blip needs no wait, and a short outage does.
PAUSES = (0, 0.3, 1, 3)
MAX_QUOTED = 300
UNDELETABLE = "nothing more is made, since an object could not be deleted"
_log = logging.getLogger(__name__)


def preflight(run: RunContext) -> None:
    """Fill in the capabilities. Raises NoEvidence if nothing at all can be judged."""
    capabilities, governor = run.driver.capabilities, run.driver.sender.governor
    names = list(capabilities)
    with run.scope() as scope:
        make_contact(Api(scope, names[0]))

    def is_disturbed(name: str, *, first_try: bool = False) -> bool:
        with governor.slot():
            return _try_resource(run, name, first_try=first_try)

    with ThreadPoolExecutor(min(governor.ceiling, run.inventory.caps.lanes or governor.ceiling)) as pool:
        disturbed = list(compress(names, pool.map(partial(is_disturbed, first_try=True), names)))
    # One at a time, since the resources may have been in each other's way.
    breaker = run.driver.sender.breaker
    for pause in PAUSES:
        if disturbed and not breaker.unreachable and breaker.time_for_contact() > pause + 1:
            run.driver.halt.pause(min(pause, run.driver.target.timeouts.settle / 2))
            disturbed = [name for name in disturbed if is_disturbed(name)]
    run.driver.halt.pause()
    if all("create" in each.unusable for each in capabilities.values()):
        raise NoEvidence(capabilities[names[0]].unusable["create"])


def _try_resource(run: RunContext, name: str, *, first_try: bool) -> bool:
    """Returns whether the network or the load may have spoilt what it learnt."""
    _log.info("trying each operation of %s once", name)
    capabilities = run.driver.capabilities[name] = Capabilities()
    with run.scope() as scope:
        tryout = Tryout(api := Api(scope, name))
        tryout.run()
        doubts = doubts_in(api)
    stranded = next((claim for claim in scope.holdings.claims if claim.remaining), None)
    if stranded and run.driver.target.resources[name].delete and "create" not in capabilities.unusable:
        tryout.give_up("create", f"{UNDELETABLE}: {stranded.failure}", "delete")
    # Credentials that are rejected get only one more try, so as not to lock their account.
    spoilt = any(each.exchange.status != 401 for each in doubts.unresolved) or (
        doubts.first and capabilities.unusable and (doubts.shaky or first_try)
    )
    return bool(spoilt) and not stranded


def make_contact(api: Api) -> None:
    first = api.parameters()
    if api.resource.listing:
        call = api.calls.list(first)
    elif api.resource.read:
        call = api.calls.read(api.absent(first))
    else:
        return
    response = api.owner.attempt(call, Sending(makes_contact=True))
    if not response.status:
        raise NoEvidence(f"{api.target.base_url} cannot be reached: {response.exchange.error}")
    if response.status == 401 and api.owner.attempt(call).status == 401:
        raise NoEvidence(f"the target rejects the owner's credentials: {told(api, response)}")


def told(api: Api, response: Response) -> str:
    exchange = response.exchange
    if 300 <= response.status < 400:
        detail = f"a redirect to {exchange.headers.get('location')}, which is never followed"
    else:
        detail = shown_body(response, api.run.driver)[0]
    # Redacted before it is cut, so that no part of a secret is left unrecognised.
    quoted = " ".join(api.run.driver.redactor.text(detail[:3000]).split())[:MAX_QUOTED]
    return f"{exchange.method} {exchange.url.partition('?')[0]} got {response.status}" + (
        f": {quoted}" if quoted else ""
    )


class Tryout:
    def __init__(self, api: Api, first: Parameters | None = None) -> None:
        self._api, self._capabilities, self._resource = api, api.capabilities, api.resource
        self._first = first or api.parameters()

    def identifies(self, create: Callable[[], Response]) -> ObjectHandle | None:
        """A new object, once it is known that the file's ids name what its creates make."""
        if self._works("create", lambda: self._take(create())):
            self._works("read", self._read)
            self._works("list", self._list)
        return self._thing if self._works("create", self._verify_ids) else None

    def run(self) -> None:
        api = self._api
        call = api.calls.create(self._first)
        if not self.identifies(partial(self._succeed, call)):
            return
        self._works("update", self._update)
        for name in probes.object_operations(api):
            operation = api.calls.operations[name]
            if not (
                name == "read" or operation.action or operation.effect in (Effect.UPDATES, Effect.DELETES)
            ):
                self._works(name, partial(self._on_object, name))
        self._works("reader", self._reader)
        self._works("outsider", partial(proofs.establish, api, "outsider"))
        self._works("peer", self._peer)
        self._learn_completed_key(call)
        self._delete()
        self._capabilities.sample_basis = api.driver.bases.latest

    def _works(self, name: str, step: Callable[[], object]) -> bool:
        if self._api.has(name) and self._api.has("create"):
            try:
                step()
            except Halted:
                # That says nothing against the operation, which the clean-up may need.
                raise
            except NoEvidence as error:
                self.give_up(name, str(error))
        return self._api.has(name)

    def give_up(self, name: str, why: str, setting: str | None = None) -> None:
        api = self._api
        place = f"callers.{name}" if name in api.target.callers else f"resources.{api.name}.{setting or name}"
        self._capabilities.unusable[name] = api.run.driver.redactor.text(f"{place}: {why}")

    def _disown(self, why: str, setting: str = "id") -> None:
        """With a wrong selector, the id could be a parent's or a stranger's, and must not be deleted."""
        self._api.scope.holdings.disown()
        self._capabilities.ids_wrong = True
        self.give_up("create", why, setting)

    def _succeed(self, call: Call, caller: str = "owner") -> Response:
        response = self._api.caller(caller).send(call)
        if not response.ok:
            logs_in = self._api.target.callers[caller].login and response.status in (302, 303, 401, 403)  # type: ignore[index]
            hint = f"; check that callers.{caller}.login really logs in" if logs_in else ""
            raise NoEvidence(f"as {caller}, {told(self._api, response)}{hint}")
        return response

    def _take(self, created: Response) -> None:
        api, capabilities = self._api, self._capabilities
        self._created, self._created_at = created, time.monotonic()
        api.run.driver.redactor.add_secret(created.result.select_text(self._resource.secret) or "")
        capabilities.seconds = (created.exchange.answered or 0) - created.exchange.sent
        capabilities.echoes_marker = self._first.marker in created.exchange.text.lower()
        if created.id is None:
            hint = proposals.for_id(api, created, self._first)
            raise NoEvidence(
                f"the selector in id, {self._resource.id}, finds nothing{hint}: {told(api, created)}"
            )
        capabilities.sample_id = created.id
        self._thing = ObjectHandle(
            created.id, self._first, used=list(self._first.drawn(self._resource.create).values())
        )
        api.wait_until_ready(api.owner, self._thing)

    def _read(self) -> None:
        api, thing = self._api, self._thing
        if not (read := api.owner.read(thing)).ok:
            hint = proposals.for_id(api, self._created, self._first) if api.driver.is_gone(read) else ""
            raise NoEvidence(f"as owner, {told(api, read)}{hint}")
        if api.driver.is_gone(read):
            raise NoEvidence(f"the selector in gone, {self._resource.gone}, is true of a new object too")
        if self._learn_marker(read.exchange.body):
            self._compare_with_absent(read)
            return
        if not ownership.names_itself(api.driver, thing):
            hint = proposals.for_id(api, self._created, self._first) or "; check id and read"
            self._disown(f"reading the id {thing.id} shows an object without the marker{hint}")
            return
        absent = api.owner.read(api.absent(self._first))
        if absent.ok and absent.exchange.content == read.exchange.content:
            self.give_up(
                "create",
                "a new object reads exactly as one that was never made, so nothing shows that it is there",
            )

    def _compare_with_absent(self, read: Response) -> None:
        """A read that shows the object whatever its id would vouch for anyone's."""
        api, operation, marker = self._api, self._resource.read, self._first.marker
        assert operation is not None
        absent = api.driver.inspect(api.absent(self._first))
        if absent.ok and marker in absent.exchange.text.lower():
            self.give_up(
                "read", why := "it shows the new object under a made-up id too, so it ignores the id"
            )
            self._disown(why, "read")
        elif api.finds(absent) and self._resource.absent_id is not None:
            unset = ObjectHandle(
                identifiers.absent_like(self._thing.id, api.parameters().marker), self._first
            )
            if api.driver.is_gone(api.driver.inspect(unset)):
                self.give_up("create", "an object has this id; give one that names nothing", "absent_id")
        # A read that names its object outside the path may be a filter, whose empty result is no error.
        elif absent.ok and not re.search(r"\{(id|marker)\}", operation.path.partition("?")[0]):
            items = proposals.list_holding(read.exchange, marker)
            empty = f"type(body) != 'string' && !({items})"
            if items and absent.exchange.select(empty):
                self._capabilities.empty_when = empty

    def _learn_marker(self, document: object) -> bool:
        """Whether it shows the marker. A server may add to it, or keep it under another name."""
        api, marker = self._api, self._first.marker
        fields = ownership.fields_mentioning(document, marker)
        if fields and not ownership.bears_marker(api.driver, document, marker):
            self._capabilities.marker_fields += fields
            api.run.inventory.ledger.marker_fields(api.name, self._capabilities.marker_fields)
        return bool(fields)

    def _list(self) -> None:
        api, marker, operation = self._api, self._first.marker, self._resource.listing
        assert operation is not None
        looks: list[float] = []

        def look() -> listing.Scan:
            looks.append(time.monotonic() - self._created_at)
            return api.driver.read_list(OWNER, self._first, {})

        seconds = max(api.target.timeouts.list, operation.lag)
        scan = api.driver.poll(look, lambda scan: marker in scan.items or scan.unread is not None, seconds)
        if marker not in scan.items:
            hint = (
                f"it has a further page in {scan.unread}, so set next"
                if scan.unread
                else proposals.for_items(api, scan.first_page, marker)
                or "check items, the filter and the paging"
            )
            raise NoEvidence(f"a new object is not among the {scan.size} items at {operation.items}; {hint}")
        self._capabilities.lag = looks[-1] if len(looks) > 1 else 0
        ids = [listing.item_id(self._resource, item, marker) for item in scan.items[marker]]
        if str(self._thing.id) not in map(str, ids):
            if None not in ids and not api.has("read"):
                self._learn_marker(scan.items[marker])
                self._disown(f"it finds {self._thing.id}, but the list has the object as {ids[0]}")
                return
            hint = proposals.for_item_id(scan.items[marker][0], self._thing.id) or "set the list's id"
            raise NoEvidence(f"the items do not hold the object's id where expected; {hint}")
        self._learn_marker(scan.items[marker])
        api.scope.holdings.saw_list(api.driver, scan, marker, "owner")
        if operation.uses("marker") and not operation.is_paged and scan.size == scan.pages == 1:
            self._capabilities.list_envelope = envelopes.envelope_of(operation, scan.first_page)
        if operation.uses("marker") and (totals := paging.totals(scan.first_page)):
            of_nothing = paging.totals(api.driver.read_list(OWNER, api.parameters(), {}).first_page)
            self._capabilities.list_totals = [place for place in totals if not of_nothing.get(place)]

    def _verify_ids(self) -> None:
        """A selector that finds a constant, such as the parent, makes every create look like a repeat."""
        api = self._api
        spared = self._resource.id is None or (api.has("read") and api.run.inventory.caps.capped)
        if not spared and self._succeed(api.calls.create(api.another(self._first))).id == self._thing.id:
            hint = proposals.for_id(api, self._created, self._first) or "; check id"
            self._disown(f"two different creates were both given the id {self._thing.id}{hint}")
            return
        if not (api.has("read") or api.has("list")):
            if self._resource.id and (self._resource.read or self._resource.listing):
                unusable = self._capabilities.unusable
                raise NoEvidence(f"nothing shows what it made; {unusable.get('read') or unusable['list']}")
            api.scope.holdings.trust_reported()
        api.scope.gate.writes.require_ours(api.driver, self._thing)
        self._capabilities.ids_verified = True

    def _update(self) -> None:
        api, thing = self._api, self._thing
        before = api.owner.read(thing) if api.has("read") else None
        sends_back = self._resource.update and self._resource.update.sends_back
        if before and sends_back and not isinstance(before.exchange.select(sends_back), dict):
            raise NoEvidence(f"the selector in sends_back, {sends_back}, finds no JSON object in a read")
        thing.used += [leaf for _, leaf in leaves(before.shown)] if before else []
        # A server that fails one way of writing is for the requirements to judge, if the other works.
        ways = [False, True] if before and before.version is not None else [False]
        response, worked = None, False
        for conditional in ways:
            edit, version = api.edit(thing), api.owner.read(thing).version if conditional else None
            response = api.owner.update(thing, edit, version)
            worked |= response.ok
            if response.ok and before and edit.drawn:
                self._capabilities.visible = sorted(self._visible(edit))
            if self._capabilities.visible:
                return
        why = "no value that it draws shows in a read, so a lost update could not be seen"
        if response and not worked:
            why = f"as owner, {told(api, response)}"
            why += self._about_versions(response)
            self.give_up("update", why)
        self.give_up("edits", why, "update")

    def _about_versions(self, refused: Response) -> str:
        advice = "; if it needs a version, check versions in the contract, and the resource's version"
        return advice * (refused.status in (409, 412, 428))

    def _visible(self, edit: Edit) -> set[str]:
        api = self._api
        return api.driver.poll(lambda: edit.shown_in(api.owner.read(self._thing).shown), bool, 1)

    def _on_object(self, name: str) -> None:
        self._succeed(probes.aimed(name, self._api, self._api.owner, self._thing).call)

    def _reader(self) -> None:
        if self._api.has("read"):
            if not (read := self._api.reader.read(self._thing)).ok:
                limit = f"; if it is not meant to see {self._api.name}, list the others in its resources"
                raise NoEvidence(told(self._api, read) + limit * (len(self._api.target.resources) > 1))
            self._capabilities.sharers.append("reader")
        proofs.establish(self._api, "reader")

    def _peer(self) -> None:
        api = self._api
        proofs.establish(api, "peer")
        if self._capabilities.proofs.get("peer", ("",))[0] != "create":
            self._succeed(api.calls.create(api.another(self._first)), "peer")
        read = api.peer.read(self._thing) if api.has("read") else None
        if read and read.ok and ownership.bears_marker(api.driver, read.exchange.body, self._first.marker):
            self._capabilities.sharers.append("peer")

    def _learn_completed_key(self, call: Call) -> None:
        api = self._api
        unpublished = (
            api.contract.idempotency.completed == "conflict" and not api.contract.refusal("key_completed").key
        )
        if unpublished and api.promises_key() and api.promises("errors"):
            try:
                repeat = api.owner.send(call)
            except NoEvidence:
                return
            if repeat.fits("key_completed"):
                self._capabilities.completed_key = repeat.error_key

    def _delete(self) -> None:
        """Elsewhere a 404 means that the work is done, but this object is known to be there."""
        api, thing, timeouts = self._api, self._thing, self._api.target.timeouts
        if not (api.has("delete") and api.has("create")):
            return
        try:
            response = api.driver.poll(self._try_delete, lambda each: each.status != 409, timeouts.settle)
            if not response.ok:
                raise NoEvidence(told(api, response) + self._about_versions(response))
            if api.target.limits.alive and api.has("read"):
                api.driver.poll(lambda: api.owner.read(thing), api.driver.is_gone, timeouts.ready)
        except NoEvidence as error:
            self.give_up("create", f"{UNDELETABLE}: {error}", "delete")

    def _try_delete(self) -> Response:
        """With the version too, if it is refused without."""
        api, thing = self._api, self._thing
        plain = api.owner.delete(thing)
        if plain.ok or plain.call.version is not None or not (api.contract.versions and api.has("read")):
            return plain
        if (version := api.driver.bases.of(thing).version) is None:
            return plain
        versioned = api.owner.send(api.calls.delete(thing, version))
        self._capabilities.delete_needs_version = versioned.ok
        return versioned if versioned.ok else plain
