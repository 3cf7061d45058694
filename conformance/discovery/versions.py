"""Where a version is read and sent, and which writes honour or demand it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from conformance.authoring.api import Api
from conformance.discovery.notes import Notes
from conformance.driver import places
from conformance.driver.calls import Call, ObjectHandle, without_version
from conformance.driver.likeness import plain
from conformance.driver.responses import Response
from conformance.spec.contract import Carrier
from conformance.spec.operations import Operation, UpdateOperation

# A member of one of these names that every update changes is there to be sent back.
_SURE = ("etag", "rev", "revision", "version", "resourceversion", "locktoken", "lockversion", "rowversion")
_POSSIBLE = ("versionid", "generation", "modifyindex", "seqno", "lastmodified", "updatedat", "fingerprint")
ETAG, IF_MATCH = "headers.etag", {"header": "If-Match"}
MAX_WAYS = 16
MAX_DEPTH = 4


class Way(NamedTuple):
    read: str
    send: dict[str, str]
    sure: bool

    def on(self, call: Call, version: Any) -> Call:
        request = call.request.carrying(Carrier.model_validate(self.send), version)
        return replace(call, request=request, version=version)


def _ways(notes: Notes, read: Response, write: Operation) -> Iterator[Way]:
    given_read, given_send = notes.given_at("versions.read"), notes.given_at("versions.send")
    if given_read and given_send:
        yield Way(given_read, given_send, True)
        return
    if read.result.select_text(ETAG) and given_read in (None, ETAG):
        yield Way(ETAG, given_send or IF_MATCH, True)
    for at, _ in places.body_values(read.result):
        names, selector = [str(part) for part in at[1:]], places.selector(at)
        known = plain(names[-1]) in (*_SURE, *_POSSIBLE) and len(at) <= MAX_DEPTH and "[" not in selector
        if not ((selector == given_read or (known and not given_read)) and read.result.select_text(selector)):
            continue
        # A member that the write sets itself is no version.
        if any(slot.field == names[-1] for slot in write.slots):
            continue
        # The query comes first, since a delete can carry it too.
        sends = [{"query": names[-1].lstrip("_")}]
        sends += [{"json": ".".join(names[start:])} for start in range(len(names))] if write.json_body else []
        sends += [{"form": names[-1]}] if write.form else []
        sends.append(IF_MATCH)
        for send in [given_send] if given_send else sends:
            yield Way(selector, send, bool(given_read or given_send) or plain(names[-1]) in _SURE)


def learn(notes: Notes, api: Api, thing: ObjectHandle) -> None:
    """It ends by deleting the object."""
    trial = _Trial(notes, api, thing)
    if api.resource.update and api.resource.update.drawn:
        trial.try_updates(api.resource.update)
    if api.resource.delete:
        trial.try_deletes(api.resource.delete)


class _Trial:
    def __init__(self, notes: Notes, api: Api, thing: ObjectHandle) -> None:
        self._notes, self._api, self._thing = notes, api, thing
        self._read = api.driver.poll(lambda: api.owner.read(thing), api.finds, api.target.timeouts.list)
        self._read.require_success()
        self._way: Way | None = None
        self._stale: tuple[Any, Response] | None = None
        """A version that has been overtaken, and how an update with it was refused."""
        self._patience = api.target.timeouts.list

    def _update(
        self, way: Way | None = None, version: Any = None, *, stripped: Way | None = None
    ) -> Response:
        """With `stripped`, without the version that it would send back with the rest of a read."""
        api, edit = self._api, self._api.edit(self._thing)
        call = api.calls.unversioned("update", self._thing, edit)
        if stripped:
            body = without_version(call.request.json, Carrier.model_validate(stripped.send))
            call = replace(call, request=replace(call.request, json=body))
        answer = api.owner.send(way.on(call, version) if way else call)
        if answer.ok:
            self._read = api.driver.poll(
                lambda: api.owner.read(self._thing),
                lambda read: bool(edit.shown_in(read.shown)),
                self._patience,
            )
            self._patience *= bool(edit.shown_in(self._read.shown))
        return answer

    def _current(self, way: Way) -> Any:
        return self._read.result.select(way.read)

    def try_updates(self, update: UpdateOperation) -> None:
        notes, bare = self._notes, self._update()
        ignored: tuple[Way, str] | None = None
        refused: tuple[Way, str] | None = None
        for way in list(_ways(notes, self._read, update))[:MAX_WAYS]:
            old = self._current(way)
            if not (answer := self._update(way, old)).ok:
                if way.read == ETAG and bare.ok:
                    refused = (way, f"an update with the current one got {answer.status}")
                continue
            if self._current(way) == old:
                # A member that is just called version may be the user's own, unless an update needs it.
                if way.sure and (bare.shut_out or not way.read.lower().endswith((".version", ".revision"))):
                    ignored = ignored or (way, "an update did not change it")
            elif not (stale := self._update(way, old)).ok:
                self._keep(way, f"an update with an old one got {stale.status}")
                self._stale = (old, notes.saw("stale_version", stale))
                break
            elif way.sure:
                ignored = ignored or (way, f"an update with an old one got {stale.status}")
        if bare.ok and bare.exchange.select_text(ETAG) and not self._read.result.select_text(ETAG):
            ignored = ignored or (Way(ETAG, IF_MATCH, True), "only the answer to an update had it")
        if not self._way and (suspect := ignored or refused):
            self._keep(*suspect)
            notes.doubted["versions"] = f"there is a version, but {suspect[1]}"
        if self._way:
            notes.areas["versions"] = "a read has a version"
            if update.sends_back and "json" in self._way.send:
                bare = self._update(stripped=self._way)
            demanded = bare.shut_out and not refused
            notes.find(
                "versions.required", demanded, f"an update without one got {bare.status}", usual=not demanded
            )
            if demanded:
                notes.saw("version_missing", bare)

    def _keep(self, way: Way, saw: str) -> None:
        self._way = way
        self._notes.find("versions.read", way.read, "the server reports a version here")
        self._notes.find("versions.send", way.send, saw)

    def try_deletes(self, delete: Operation) -> None:
        api, notes = self._api, self._notes

        def send(way: Way | None = None, version: Any = None) -> Response:
            call = api.calls.unversioned("delete", self._thing)
            return api.owner.send(way.on(call, version) if way else call)

        if self._way and self._stale:
            stale, saw = send(self._way, self._stale[0]), "a delete with an old version got {}"
            honoured = stale.status == self._stale[1].status
            notes.find("versions.on_delete", honoured, saw.format(stale.status), usual=not honoured)
            if stale.ok:
                why = "; choose this if the API's documents say that a delete honours it"
                notes.offer("versions.on_delete", True, saw.format(stale.status) + why)
                self._thing = api.make(api.another(self._thing.parameters))
        if not (bare := send()).shut_out:
            notes.find("versions.required_on_delete", False, "a delete needs no version", usual=True)
            return
        self._read = api.owner.read(self._thing)
        for way in [self._way] if self._way else list(_ways(notes, self._read, delete))[:MAX_WAYS]:
            if send(way, self._current(way)).ok:
                if not self._way:
                    self._keep(way, "a delete worked only with it")
                notes.find("versions.required_on_delete", True, f"a delete without one got {bare.status}")
                notes.offers.pop(("versions", "on_delete"), None)
                notes.saw("version_missing", bare, "version_missing/delete")
                return
