"""The rehearsal: each operation once, so that a wrong target file is one message and not fifty failures."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from conformance.authoring import counting
from conformance.authoring.api import Api
from conformance.authoring.context import Site
from conformance.authoring.outcomes import NoEvidence
from conformance.driver import listing
from conformance.driver.calls import Call, ObjectHandle
from conformance.driver.parameters import Edit
from conformance.driver.responses import Response
from conformance.engine import evidence
from conformance.engine.runner import INTERRUPTED
from conformance.inventory import cleanup
from conformance.spec.placeholders import leaves
from conformance.suites.api import probes
from conformance.transport.damage import damaged

FIRST_CONTACT_SECONDS = 10
UNDELETABLE = "nothing more is made, since an object could not be deleted"


def rehearse(site: Site, concurrency: int) -> None:
    """Fill in the profiles. Raises NoEvidence if nothing at all can be judged."""
    names = list(site.target.resources)
    _make_contact(Api(site, names[0]))
    with ThreadPoolExecutor(min(concurrency, site.budget.lanes or concurrency)) as pool:
        try:
            list(pool.map(lambda name: _Rehearsal(Api(site, name)).run(), names))
        except KeyboardInterrupt:
            site.sender.halt(INTERRUPTED)
            raise
    if all("create" in site.profiles[name].faults for name in names):
        raise NoEvidence(site.profiles[names[0]].faults["create"])


def _make_contact(api: Api) -> None:
    first, sender = api.parameters(), api.site.sender
    if api.resource.listing:
        call = api.calls.list(first)
    elif api.resource.read:
        call = api.calls.read(api.absent(first))
    else:
        return
    if "request" not in api.target.timeouts.model_fields_set:
        sender.answer_seconds = FIRST_CONTACT_SECONDS
    answer = api.owner.knock(call)
    sender.answer_seconds = api.target.timeouts.request
    if not answer.status:
        raise NoEvidence(f"{api.target.base_url} cannot be reached: {answer.exchange.error}")
    if answer.status == 401:
        raise NoEvidence(f"the target rejects the owner's credentials: {_told(answer)}")


def _told(answer: Response) -> str:
    exchange = answer.exchange
    path = exchange.url.partition("?")[0]
    detail = (
        f"a redirect to {exchange.headers.get('location')}, which is never followed"
        if 300 <= answer.status < 400
        else exchange.text
    )
    return f"{exchange.method} {path} got {answer.status}" + (
        f": {' '.join(detail[:3000].split())}" if detail else ""
    )


class _Rehearsal:
    def __init__(self, api: Api) -> None:
        self._api, self._profile, self._resource = api, api.profile, api.resource
        self._first = api.parameters()

    def run(self) -> None:
        api = self._api
        try:
            call = api.calls.create(self._first)
            if not self._works("create", partial(self._create, call)):
                return
            self._works("read", self._read)
            self._works("list", self._list)
            if not self._works("create", self._ids_differ):
                return
            self._works("update", self._update)
            for name in probes.object_operations(api):
                if name.startswith(("children", "redeploy")):
                    self._works(
                        name,
                        partial(self._on_object, name),
                    )
            self._works("reader", self._reader)
            self._works("outsider", self._outsider)
            self._works("peer", self._peer)
            self._learn_completed_key(call)
            self._delete()
        finally:
            cleanup.after_example(api)
        stranded = next((entry for entry in api.objects.entries.values() if entry.ids), None)
        if stranded and self._resource.delete and "create" not in self._profile.faults:
            self._fault("create", f"{UNDELETABLE}: {stranded.failure}", "delete")

    def _delete(self) -> None:
        """Elsewhere a 404 means that the work is done, but this object is known to be there."""
        api = self._api
        if not api.has("delete"):
            return
        try:
            answer = api.poll(
                lambda: api.owner.delete(self._thing),
                lambda each: each.status != 409,
                api.target.timeouts.settle,
            )
            if not answer.ok:
                raise NoEvidence(_told(answer))
            if api.target.limits.alive and api.has("read"):
                api.poll(lambda: api.owner.read(self._thing), api.is_gone, api.target.timeouts.ready)
        except NoEvidence as error:
            self._fault("create", f"{UNDELETABLE}: {error}", "delete")

    def _ids_differ(self) -> None:
        """A selector that finds a constant, such as the parent, makes every create look like a repeat."""
        api = self._api
        if self._resource.id is None or (api.has("read") and api.site.budget.capped):
            return
        if self._succeed(api.calls.create(api.another(self._first))).id == self._thing.id:
            self._disown()
            raise NoEvidence(f"two different creates were both given the id {self._thing.id}; check id")

    def _works(self, name: str, step: Callable[[], object]) -> bool:
        if self._api.has(name):
            try:
                step()
            except NoEvidence as error:
                self._fault(name, str(error))
        return self._api.has(name)

    def _fault(self, name: str, why: str, setting: str | None = None) -> None:
        place = (
            f"callers.{name}"
            if name in self._api.target.callers
            else f"resources.{self._api.name}.{setting or name}"
        )
        self._profile.faults[name] = evidence.clean(self._api.site, f"{place}: {why}", 500)

    def _succeed(self, call: Call, caller: str = "owner") -> Response:
        answer = self._api.caller(caller).send(call)
        if not answer.ok:
            raise NoEvidence(f"as {caller}, {_told(answer)}")
        return answer

    def _create(self, call: Call) -> None:
        api, marker = self._api, self._first.marker
        created = self._succeed(call)
        self._created_at = time.monotonic()
        api.site.redactor.add_secret(created.exchange.select_text(self._resource.secret) or "")
        self._profile.seconds = (created.exchange.answered or 0) - created.exchange.sent
        self._profile.echoes_marker = marker in created.exchange.text.lower()
        if created.id is None:
            raise NoEvidence(f"the selector in id, {self._resource.id}, finds nothing: {_told(created)}")
        self._profile.sample_id = created.id
        self._thing = ObjectHandle(created.id, self._first)
        if not self._profile.echoes_marker and self._resource.read and self._resource.id:
            self._confirm_it_is_ours()
        self._thing = api.thing(created, self._first)

    def _confirm_it_is_ours(self) -> None:
        """With a wrong selector, the id could be a parent's or a stranger's, and must not be deleted."""
        api = self._api
        read = api.owner.read(self._thing)
        if read.ok and self._first.marker not in read.exchange.text.lower():
            self._disown()
            raise NoEvidence(
                f"reading the id {self._thing.id} shows an object without the marker; check id and read"
            )

    def _disown(self) -> None:
        for entry in self._api.objects.entries.values():
            entry.ids.clear()
            entry.doubtful = True
            self._api.site.ledger.write(**entry.record())

    def _list(self) -> None:
        api, marker = self._api, self._first.marker
        looks: list[float] = []

        def look() -> listing.Scan:
            looks.append(time.monotonic() - self._created_at)
            return counting.read_list(api, api.owner, self._first, {})

        assert self._resource.listing is not None
        seconds = max(api.target.timeouts.list, self._resource.listing.lag)
        scan = api.poll(look, lambda scan: marker in scan.items or scan.unread is not None, seconds)
        if marker not in scan.items:
            hint = (
                f"it has a further page in {scan.unread}, so set next"
                if scan.unread
                else "check items, the filter and the paging"
            )
            raise NoEvidence(
                f"a new object is not among the {scan.size} items at {self._resource.listing.items}; {hint}"
            )
        self._profile.lag = looks[-1] if len(looks) > 1 else 0
        ids = [listing.item_id(self._resource, item, marker) for item in scan.items[marker]]
        if str(self._thing.id) not in map(str, ids):
            if None not in ids and not api.has("read"):
                self._disown()
                self._fault(
                    "create", f"it finds {self._thing.id}, but the list has the object as {ids[0]}", "id"
                )
            raise NoEvidence("the items do not hold the object's id where expected; set the list's id")

    def _read(self) -> None:
        api = self._api
        api.poll(
            lambda: api.owner.read(self._thing),
            lambda read: read.status != 404,
            min(1, api.target.timeouts.list),
        )
        read = self._succeed(api.calls.read(self._thing))
        if self._profile.echoes_marker and self._first.marker not in read.exchange.text.lower():
            self._disown()
            self._fault("create", f"reading the id {self._thing.id} shows an object without the marker", "id")

    def _update(self) -> None:
        api, thing = self._api, self._thing
        before = api.owner.read(thing) if api.has("read") else None
        thing.used += [leaf for _, leaf in leaves(before.exchange.body)] if before else []
        # A server that fails one way of writing is for the requirements to judge, if the other works.
        ways = [False, True] if before and before.version is not None else [False]
        answer, worked = None, False
        for conditional in ways:
            edit, version = api.edit(thing), api.owner.read(thing).version if conditional else None
            answer = api.owner.update(thing, edit, version)
            worked |= answer.ok
            if answer.ok and before and edit.drawn:
                self._profile.visible = sorted(self._visible(edit))
            if self._profile.visible:
                return
        why = "no value that it draws shows in a read, so a lost update could not be seen"
        if answer and not worked:
            why = f"as owner, {_told(answer)}"
            self._fault("update", why)
        self._fault("edits", why, "update")

    def _on_object(self, name: str) -> None:
        self._succeed(probes.aimed(name, self._api, self._api.owner, self._thing).call)

    def _visible(self, edit: Edit) -> set[str]:
        api = self._api
        return api.poll(lambda: edit.shown_in(api.owner.read(self._thing).exchange.body), bool, 1)

    def _reader(self) -> None:
        if self._api.has("read"):
            self._succeed(self._api.calls.read(self._thing), "reader")

    def _outsider(self) -> None:
        """A rejected outsider would find everything alike, and pass every comparison."""
        api = self._api
        call = (
            api.calls.read(api.absent(self._first))
            if api.has("read")
            else api.calls.create(api.another(self._first))
        )
        answer = api.outsider.send(call)
        rejected = answer.status == 401
        if (
            not rejected
            and answer.refused
            and not (api.contract.refusal("not_found").key and answer.fits("not_found"))
        ):
            # Where bad tokens are not told by 401, compare with one that is known to be bad.
            ways = damaged(api.outsider.credentials, api.site.redactor)
            bad = api.outsider.using(ways.get("part 1 altered") or ways["absent"], "damaged").send(call)
            rejected = (bad.status, bad.key) == (answer.status, answer.key) and answer.status in (400, 403)
        if rejected:
            raise NoEvidence(f"these credentials are treated like a bad token: {_told(answer)}")

    def _peer(self) -> None:
        self._succeed(self._api.calls.create(self._api.another(self._first)), "peer")

    def _learn_completed_key(self, call: Call) -> None:
        api = self._api
        unpublished = (
            api.contract.idempotency.completed == "conflict" and not api.contract.refusal("key_completed").key
        )
        if unpublished and api.promises("idempotency") and api.promises("errors"):
            try:
                repeat = api.owner.send(call)
            except NoEvidence:
                return
            if repeat.fits("key_completed"):
                self._profile.completed_key = repeat.key
