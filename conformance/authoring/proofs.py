"""Showing that a caller's credentials work. A caller who is rejected finds everything alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from conformance.errors import Disturbed, NoEvidence
from conformance.history.records import OWNER, Actor, Purpose
from conformance.spec.control_kinds import CONTROL_KINDS

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.driver.calls import Call
    from conformance.driver.responses import Response

TRIES = 4
_DECLARED = "proof"
# Their success is a proof by itself, but they cost an object.
_COSTLY = ("create", "read")
WELL_FORMED = ("unknown key", *(f"part {part} altered" for part in range(1, 5)))


def _requests(api: Api, name: str) -> dict[str, Callable[[], Call]]:
    if proof := api.target.callers[name].proof:  # type: ignore[index]
        return {_DECLARED: lambda: api.calls.outside_contract(_DECLARED, proof, api.parameters())}
    own = {parent: each.outsider for parent, each in api.target.parents.items() if each.outsider is not None}
    possible: dict[str, tuple[object, Callable[[], Call]]] = {
        "own list": (
            name == "outsider" and own and api.has("list"),
            lambda: api.calls.list(api.parameters(), own),
        ),
        "list": (api.has("list"), lambda: api.calls.list(api.parameters())),
        "absent read": (api.has("read"), lambda: api.calls.read(api.absent(api.parameters()))),
        "read": (name == "reader" and api.has("read"), lambda: api.calls.read(api.make(api.parameters()))),
        "create": (name != "reader", lambda: api.calls.create(api.parameters())),
    }
    return {request: build for request, (usable, build) in possible.items() if usable}


def establish(api: Api, name: str) -> None:
    """Find a request that only working credentials get through, and remember it. Raises NoEvidence."""
    if api.target.callers[name].anonymous:  # type: ignore[index]
        return
    last = None
    for request, build in _requests(api, name).items():
        last = api.caller(name).send(build())
        if _proves(api, request, last):
            api.capabilities.proofs[name] = (request, *_form(last))
            return
    got = f" (its last request got {last})" if last else ""
    if api.target.callers[name].proof:  # type: ignore[index]
        raise NoEvidence(f"its proof did not succeed{got}, so these credentials are treated like a bad token")
    raise NoEvidence(
        f"nothing shows that these credentials work: they are treated like a bad token{got}. If they are"
        ' right, give a request that only working ones get through, as in proof = "GET /whoami"'
    )


def still_works(api: Api, name: str) -> bool:
    """Whether a caller still gets what showed its credentials to work. One without any has none to lose."""
    if api.target.callers[name].anonymous:  # type: ignore[index]
        return True
    proof = api.capabilities.proofs.get(name)
    return proof is not None and _is_as_before(api, name, _answered(api, name, proof[0]))


def _is_as_before(api: Api, name: str, response: Response) -> bool:
    request, *form = api.capabilities.proofs[name]
    return list(_form(response)) == form and _proves(api, request, response)


def _answered(api: Api, name: str, request: str) -> Response:
    response = _insist(api.caller(name), _requests(api, name)[request])
    if _is_disturbed(response):
        raise Disturbed(f"a request to see whether the credentials of {name} work got {response}")
    return response


def _insist(caller: Caller, build: Callable[[], Call]) -> Response:
    """Nothing draws these requests again, as an example is drawn."""
    for _ in range(TRIES):
        response = caller.attempt(build())
        if not _is_disturbed(response):
            break
    return response


def _is_disturbed(response: Response) -> bool:
    return response.in_doubt and not response.unauthorized


def is_rejected(api: Api, name: str) -> bool:
    """Whether credentials that worked at first no longer do, even once they have been renewed."""
    if api.target.callers[name].anonymous:  # type: ignore[index]
        return False
    api.tidy()
    before, credentials = len(api.scope.history), api.caller(name).credentials
    if not _has_lapsed(api, name):
        return False
    last = next(each for each in reversed(list(api.scope.history)[before:]) if each.actor == Actor(name))
    if credentials.renewable and last.exchange.status != 401:
        # Told first, so that an example which finds the new token working also finds that it is new.
        api.run.driver.renewals.append(name)
        credentials.renew(last.exchange)
        if not _has_lapsed(api, name):
            credentials.lapses_with(last.exchange.status)
            return False
    api.run.driver.rejected.add(name)
    return True


def _has_lapsed(api: Api, name: str) -> bool:
    if name != OWNER.name:
        if name not in api.capabilities.proofs:
            return False
        response = _answered(api, name, api.capabilities.proofs[name][0])
        # A shared cache serves anyone. That is no proof that credentials work, and no rejection either.
        return not (response.ok or _is_as_before(api, name, response))
    request = next(
        each for each in (_DECLARED, "list", "absent read", "create") if each in _requests(api, name)
    )
    response = _answered(api, name, request)
    if response.ok or response.unauthorized:
        return not response.ok
    if response.status not in (400, 403, 404) or (request == "absent read" and response.fits("not_found")):
        return False
    # The same request worked in the preflight. Since then only a control can have changed that.
    controlled = any(each.controls for each in api.scope.history) or any(
        response.is_declared(name) and api.contract.refusal(name).key  # type: ignore[arg-type]
        for name in CONTROL_KINDS
    )
    if request in (_DECLARED, "list") and not controlled and response.status != 400:
        return True
    return any(_form(each) == _form(response) for each in _forged(api, response))


def _proves(api: Api, request: str, response: Response) -> bool:
    if request in (_DECLARED, *_COSTLY):
        return response.ok and (request != "create" or response.id is not None)
    if response.in_doubt or not (response.ok or response.fits("not_found") or response.fits("hidden")):
        return False
    return any(
        _form(each) != _form(response) and 0 < each.status < 500 and not each.throttled
        for each in _forged(api, response)
    )


def _forged(api: Api, response: Response) -> Iterator[Response]:
    """What the same request gets with credentials that cannot work."""
    caller = api.caller(response.actor.name)
    ways = caller.damaged_credentials()
    # These are as well formed as a token that has expired. A signature comes last, and is the likeliest.
    forged = [ways[how] for how in reversed(ways) if how in WELL_FORMED]
    call = replace(response.call, purpose=Purpose.UPKEEP)
    return (_insist(caller.using(each, "forged"), lambda: call) for each in forged)


def _form(response: Response) -> tuple[int, str | None]:
    return 200 if response.ok else response.status, response.error_key
