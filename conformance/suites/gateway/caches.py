"""gateway: no answer is kept and given out again."""

from __future__ import annotations

import secrets
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from conformance.authoring.requirements import INFERRED, for_each, requirement
from conformance.driver.violations import NothingToJudge
from conformance.errors import NoEvidence
from conformance.suites.gateway.evidence import ARRIVED
from conformance.suites.gateway.requests import write
from conformance.suites.gateway.responses import ENCODINGS

if TYPE_CHECKING:
    from conformance.authoring.callers import Caller
    from conformance.history.messages import Request
    from conformance.suites.gateway.api import GatewayApi
    from conformance.suites.gateway.tracing import TracedRequest

# Some caches store an address only once it has been asked for a few times.
READS = 3
LARGE = 4_000
_OWN = "the contract's credentials"
# Many caches leave a request with Authorization alone, and know no other credential.
_CREDENTIALS = {_OWN: "", "an API key": "x-api-key", "a cookie": "cookie"}
# With none of these does an origin allow an old answer to be given out.
_NEVER_STALE = (None, "no-store", "no-cache", "private")


class Read(NamedTuple):
    credential: str
    cache_control: str | None
    size: int = 0
    encoding: str = "identity"
    of: str = "an object"

    def __str__(self) -> str:
        marked = f"Cache-Control: {self.cache_control}" if self.cache_control else "no cache headers"
        return f"{self.of} read with {self.credential}, and answered with {marked}"


def _caller(api: GatewayApi, name: str, read: Read) -> Caller:
    from conformance.transport.credentials import Fixed

    if not (header := _CREDENTIALS[read.credential]):
        return api.caller(name)
    if header in api.run.driver.sender.common_headers:
        raise NothingToJudge(f"the gateway demands {header} for itself")
    value = f"{'session=' if header == 'cookie' else ''}{secrets.token_hex(12)}"
    return api.caller(name).using(Fixed({header: value}), read.credential)


def _request(api: GatewayApi, read: Read) -> Request:
    request = api.tracer.request(api, "GET", whole=read.of == "a list")
    return request.with_headers({"accept-encoding": read.encoding})


def _send(api: GatewayApi, caller: Caller, request: Request, read: Read, status: int = 200) -> TracedRequest:
    headers = {"cache-control": read.cache_control} if read.cache_control else {}
    return api.tracer.send(
        api, request, api.tracer.reply(api, status, headers, size=read.size), caller=caller
    )


def _fill(api: GatewayApi, caller: Caller, request: Request, read: Read) -> list[TracedRequest]:
    """Give a cache every chance to keep the answer."""
    status = 404 if read.of == "an absent object" else 200
    reads = [_send(api, caller, request, read, status) for _ in range(READS)]
    if not reads[0].arrivals and read.credential != _OWN and reads[0].answer.status in (401, 403):
        raise NothingToJudge(f"the gateway does not accept {read.credential}")
    return reads


def _original(traced: TracedRequest, earlier: list[TracedRequest]) -> TracedRequest | None:
    """The earlier trip whose answer this one got. The first field of every answer is unique."""
    for other in earlier:
        if any(
            str(next(iter(each.exchange.body.values()))) in traced.exchange.text for each in other.arrivals
        ):
            return other
    return None


def _require_own_answer(traced: TracedRequest) -> None:
    if not _original(traced.require_arrival(), [traced]):
        raise NoEvidence(f"the origin's answer to a read did not come back: the caller got {traced.answer}")


def _shared_reads(_: GatewayApi) -> list[Read]:
    controls = (*_NEVER_STALE, "private, max-age=60")
    objects = [Read(*case) for case in product(_CREDENTIALS, controls, (0, LARGE), ENCODINGS)]
    lists = [Read(*case, of="a list") for case in product(_CREDENTIALS, controls)]
    # HTTP forbids a shared cache to reuse this for a request with Authorization.
    return [*objects, *lists, Read(_OWN, "max-age=60")]


@requirement("gateway.private", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0)
@for_each(read=_shared_reads)
def private(api: GatewayApi, read: Read) -> None:
    """No caller gets an answer that the origin gave to another.

    Two callers read one address. Tried with three kinds of credential, each kind of cache header, and small
    and large answers, with and without accepting gzip.

    Evidence: the requests were seen to arrive at the origin.
    """
    request = _request(api, read)
    earlier = _fill(api, _caller(api, "owner", read), request, read)
    other = _send(api, _caller(api, "peer", read), request, read)
    if original := _original(other, earlier):
        raise other.violation(f"one caller got the answer that was given to another: {read}", original)
    _require_own_answer(other)


def _repeated_reads(_: GatewayApi) -> list[Read]:
    subjects = ("an object", "a list", "an absent object")
    forms = ((0, "identity"), (LARGE, "gzip"))
    return [
        Read(credential, control, size, encoding, subject)
        for subject, credential, control, (size, encoding) in product(
            subjects, _CREDENTIALS, _NEVER_STALE, forms
        )
    ]


@requirement("gateway.fresh", evidence=[ARRIVED], basis=INFERRED, whole_target=True, weight=0)
@for_each(read=_repeated_reads)
def fresh(api: GatewayApi, read: Read) -> None:
    """A read after a write never gets an answer from before it.

    Reads an object, a list or an absent object, writes, and reads again, in the same ways.

    Evidence: the requests were seen to arrive at the origin.
    """
    request, caller = _request(api, read), _caller(api, "owner", read)
    earlier = _fill(api, caller, request, read)
    change = write(api, "PUT" if read.of == "an object" else "POST", like=request)
    # A create goes to an address of its own, so a cache that forgets only that address is caught.
    change = change if change.method == "PUT" else change.with_query({"label": "new"})
    written = api.tracer.send(api, change, caller=caller).require_arrival()
    later = _send(api, caller, request, read)
    if original := _original(later, earlier):
        raise later.violation(
            f"after a {change.method}, a read got the answer from before it: {read}", original, written
        )
    _require_own_answer(later)
