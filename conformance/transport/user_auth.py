"""Credentials that come from the user's own httpx.Auth."""

import importlib
import runpy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx

from conformance.errors import NoEvidence
from conformance.history.headers import end_to_end
from conformance.history.messages import Exchange, Request, encode_pairs
from conformance.history.redaction import Redactor
from conformance.history.secret_names import is_harmless
from conformance.transport.credentials import Credentials, Fixed, Transmit

# The suite sets these anew, and has decoded the body.
_FRAMING = ("host", "content-length", "content-encoding")


def load_auth(reference: str, directory: Path) -> httpx.Auth:
    """Raises ValueError with a message for the user."""
    place, _, name = reference.rpartition(":")
    try:
        names = (
            runpy.run_path(str(directory / place))
            if place.endswith(".py")
            else vars(importlib.import_module(place))
        )
        auth = names[name] if isinstance(names[name], httpx.Auth) else names[name]()
    except Exception as error:
        # The message of the user's own exception may hold a credential.
        raise ValueError(f"loading {reference} raised {type(error).__name__}") from None
    if not isinstance(auth, httpx.Auth):
        raise ValueError(f"{reference} is not an httpx.Auth, nor a function that returns one")
    return auth


class UserAuth(Credentials):
    def __init__(
        self,
        auth: httpx.Auth,
        extra: Fixed,
        addresses: Sequence[str],
        aside: Callable[[Request], Exchange],
        redactor: Redactor,
        caller: str,
    ) -> None:
        self._auth, self._extra, self._addresses = auth, extra, addresses
        self._aside, self._redactor, self._caller = aside, redactor, caller
        self._latest: dict[str, str] = {}
        self._challenges_in_a_row = 0

    def apply(self, request: Request) -> Request:
        applied: list[Request] = []

        def keep(request: Request, *, challenged: bool = False) -> Exchange:
            applied.append(request)
            return Exchange()

        self.exchange(request, keep)
        return applied[0]

    def exchange(self, request: Request, transmit: Transmit) -> Exchange:
        request = self._extra.apply(request)
        labelled = {"content-type": request.media_type} if request.media_type else {}
        address = self._addresses[request.replica] + request.path
        url = httpx.URL(address, query=encode_pairs(request.query).encode() or None)
        original = httpx.Request(
            request.method, url, headers=labelled | dict(request.headers), content=request.body
        )
        own_exchanges: list[Exchange] = []
        with _user_code():
            flow = self._auth.sync_auth_flow(original)
            step: httpx.Request | None = next(flow)
        try:
            while step is not None:
                own = (step.method, step.url.host, step.url.path) == (request.method, url.host, url.path)
                outgoing = self._outgoing(step, request, own=own)
                # A token that expires is challenged once, and a scheme that waits for a 401 every time.
                challenged = self._challenges_in_a_row > 1 and not own_exchanges
                exchange = transmit(outgoing, challenged=challenged) if own else self._aside(outgoing)
                own_exchanges += [exchange] * own
                if not exchange.status:
                    break
                with _user_code():
                    step = None
                    step = flow.send(_response(exchange, original))
        finally:
            flow.close()
        if not own_exchanges:
            raise NoEvidence("the httpx.Auth never sent the request")
        if own_exchanges[0].status:
            self._challenges_in_a_row = self._challenges_in_a_row + 1 if own_exchanges[1:] else 0
        return own_exchanges[-1]

    def _outgoing(self, step: httpx.Request, request: Request, *, own: bool) -> Request:
        headers = {name: value for name, value in end_to_end(step.headers.items()) if name not in _FRAMING}
        query = tuple(step.url.params.multi_items())
        for name, value in {*headers.items(), *query} - {*request.headers.items(), *request.query}:
            if name not in ("content-type", "accept") and not is_harmless(name, value):
                self._redactor.add_field(name)
                # A token is worth hiding in every form; a signature that is new each time is not.
                token = value.rpartition(" ")[2]
                if self._latest.get(name, token) == token:
                    self._redactor.add_secret(token, f"{self._caller}_{name}".upper())
                else:
                    self._redactor.add_issued(token)
                self._latest[name] = token
        path = request.path if own else str(step.url.copy_with(query=None))
        return Request(step.method, path, query, headers, content=step.read(), replica=request.replica)


def _response(exchange: Exchange, request: httpx.Request) -> httpx.Response:
    headers = [
        (name.encode(), value.encode())
        for name, value in end_to_end(exchange.headers.items())
        if name not in _FRAMING
    ]
    return httpx.Response(exchange.status, headers=headers, content=exchange.content, request=request)


@contextmanager
def _user_code() -> Iterator[None]:
    try:
        yield
    except StopIteration:
        pass
    except Exception as error:
        raise NoEvidence(f"the httpx.Auth raised {type(error).__name__}") from None
