"""A small gateway that shares no code with the suite, and one faulty subclass for each harm."""

import gzip
import http.client
import json
import socket
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

FRAMING = ("content-length", "transfer-encoding", "connection")


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    one_write: bool
    reused: bool = False


@dataclass
class Response:
    status: int
    headers: dict
    body: bytes


def without(message, header):
    return replace(message, headers={name: v for name, v in message.headers.items() if name != header})


def having_header(message, name, value):
    return replace(message, headers=message.headers | {name: value})


class Gateway:
    """Harmless, though it pools connections, rewrites Host, adds headers, respells queries and chunks."""

    timeout = 10

    def __init__(self, origin_port):
        self.origin_port = origin_port
        self.idle = []
        self.stored = {}
        self.ejected_until = 0

    def handle(self, request):
        response = self.attempt(self.inbound(request))
        return self.outbound(request, response) if response else self.own_error(502)

    def inbound(self, request):
        path, _, query = request.target.partition("?")
        query = urlencode(sorted(parse_qsl(query, keep_blank_values=True), key=lambda pair: pair[0]))
        added = {"x-forwarded-for": "127.0.0.1", "x-request-id": str(uuid.uuid4())}
        target = f"{path}?{query}" if query else path
        return replace(request, target=target, headers=without(request, "host").headers | added)

    def outbound(self, request, response):
        return having_header(response, "via", "1.1 mock")

    def own_error(self, status):
        body = {"errorKey": "gatewayError", "message": "Not forwarded.", "correlationId": str(uuid.uuid4())}
        return Response(status, {"content-type": "application/json"}, json.dumps(body).encode())

    def attempt(self, request):
        return self.forward(request)

    def forward(self, request):
        connection = self.connection()
        request.reused = connection.sock is not None
        try:
            connection.request(request.method, request.target, request.body or None, request.headers)
            answer = connection.getresponse()
            headers = {name.lower(): value for name, value in answer.getheaders()}
            response = Response(answer.status, headers, answer.read())
        except (OSError, http.client.HTTPException):
            connection.close()
            return None
        self.idle.append(connection)
        return response

    def connection(self):
        with suppress(IndexError):
            while True:
                connection = self.idle.pop()
                if is_open(connection.sock):
                    connection.sock.settimeout(self.timeout)
                    return connection
                connection.close()
        return http.client.HTTPConnection("127.0.0.1", self.origin_port, timeout=self.timeout)


def is_open(sock):
    sock.setblocking(False)
    try:
        return sock.recv(1, socket.MSG_PEEK) != b""
    except OSError as error:
        return isinstance(error, BlockingIOError)


def resending(when, base=Gateway):
    class Resending(base):
        def attempt(self, request):
            response = self.forward(request)
            return self.forward(request) if when(request, response) else response

    return Resending


def changing_requests(change):
    class Changing(Gateway):
        def inbound(self, request):
            return change(super().inbound(request))

    return Changing


def changing_responses(change):
    class Changing(Gateway):
        def outbound(self, request, response):
            return change(request, response)

    return Changing


def caching(key, stores=lambda request, response: response.status == 200, *, forgets=False):
    """With `forgets`, a write removes what is stored under its own address, as HTTP asks."""

    class Caching(Gateway):
        def attempt(self, request):
            if request.method == "GET" and key(request) in self.stored:
                return self.stored[key(request)]
            response = self.forward(request)
            if request.method == "GET" and response and stores(request, response):
                self.stored[key(request)] = response
            elif forgets:
                self.stored.pop(key(request), None)
            return response

    return Caching


class HtmlErrors(Gateway):
    def own_error(self, status):
        return Response(status, {"content-type": "text/html"}, b"<h1>Bad gateway</h1>")


class Ejecting(Gateway):
    """Takes the origin out of service after a lost answer or a 503."""

    seconds = 0.2

    def forward(self, request):
        if time.monotonic() < self.ejected_until:
            return None
        response = super().forward(request)
        if response is None or response.status == 503:
            self.ejected_until = time.monotonic() + self.seconds
        return response


class Guarded(Gateway):
    """Serves under /api, and only to those who know its key."""

    key = "k3y-{of}-the-gateway"
    strips_prefix = True

    def handle(self, request):
        if request.headers.get("x-gateway-key") != self.key:
            return self.own_error(401)
        if not request.target.startswith("/api/"):
            return self.own_error(404)
        return super().handle(replace(request, target=request.target[4 if self.strips_prefix else 0 :]))


def lost(*methods, given=lambda request: True):
    return lambda request, response: response is None and request.method in methods and given(request)


def answered(status, *methods):
    return lambda request, response: response and response.status == status and request.method in methods


def per_caller(request):
    return request.target, *map(request.headers.get, ("authorization", "x-api-key", "cookie"))


def reserialised(request):
    with suppress(ValueError):
        return replace(request, body=json.dumps(json.loads(request.body)).encode())
    return request


def compressed(request, response):
    if "gzip" not in request.headers.get("accept-encoding", "") or len(response.body) < 10_000:
        return response
    changed = {"content-encoding": "gzip", "etag": f"W/{response.headers.get('etag')}"}
    return Response(response.status, response.headers | changed, gzip.compress(response.body))


def page_for(status):
    return changing_responses(lambda _, r: replace(r, body=b"<h1>Sorry</h1>") if r.status == status else r)


FAULTS = {
    "gateway.post_once": {
        "on a reused connection": resending(lost("POST", given=lambda r: r.reused)),
        "on a new connection": resending(lost("POST", given=lambda r: not r.reused)),
        "a keyless PATCH whose body came late": resending(
            lost("PATCH", given=lambda r: not r.one_write and "idempotency-key" not in r.headers)
        ),
        "after a 503": resending(answered(503, "POST")),
        "always": resending(answered(200, "POST")),
    },
    "gateway.put_once": {"a DELETE": resending(lost("DELETE", given=lambda r: not r.body))},
    "gateway.refusal_once": {"a GET after a 401": resending(answered(401, "GET"))},
    "gateway.key": {
        "dropped": changing_requests(lambda r: without(r, "idempotency-key")),
        "lower case": changing_requests(
            lambda r: having_header(r, "idempotency-key", r.headers.get("idempotency-key", "").lower())
        ),
    },
    "gateway.precondition": {
        "dropped from a DELETE": changing_requests(
            lambda r: without(r, "if-match") if r.method == "DELETE" else r
        )
    },
    "gateway.credentials": {
        "dropped": changing_requests(lambda r: without(r, "authorization")),
        "supplied": changing_requests(
            lambda r: replace(r, headers={"authorization": "Bearer x"} | r.headers)
        ),
    },
    "gateway.query": {
        "dropped": changing_requests(lambda r: replace(r, target=r.target.partition("?")[0])),
        "decoded twice": changing_requests(lambda r: replace(r, target=r.target.replace("%2B", "+"))),
    },
    "gateway.body": {"parsed and written again": changing_requests(reserialised)},
    "gateway.status": {
        "402 as 403": changing_responses(lambda _, r: replace(r, status=403) if r.status == 402 else r),
        "a success replaced": page_for(201),
    },
    "gateway.envelope": {"a page for 409": page_for(409)},
    "gateway.correlation": {
        "replaced by an id that the origin never saw": changing_responses(
            lambda _, r: having_header(r, "x-correlation-id", str(uuid.uuid4()))
        )
    },
    "gateway.version": {
        "weakened when large": changing_responses(compressed),
        "dropped": changing_responses(lambda _, r: without(r, "etag")),
    },
    "gateway.retry_after": {"dropped": changing_responses(lambda _, r: without(r, "retry-after"))},
    "gateway.own_errors": {"HTML": HtmlErrors},
    "gateway.private": {
        "only Authorization is known": caching(lambda r: (r.target, r.headers.get("authorization"))),
        "max-age is enough": caching(
            lambda r: r.target, lambda _, response: response.headers.get("cache-control") == "max-age=60"
        ),
    },
    "gateway.fresh": {
        "a list outlives a create": caching(per_caller, forgets=True),
        "a 404 is kept": caching(per_caller, lambda _, response: response.status == 404),
    },
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        length, started = int(self.headers.get("content-length", 0)), time.monotonic()
        body = self.rfile.read(length)
        if len(body) < length:
            return
        headers = {name.lower(): v for name, v in self.headers.items() if name.lower() not in FRAMING}
        request = Request(self.command, self.path, headers, body, time.monotonic() - started < 0.01)
        response = self.server.gateway.handle(request)
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name not in FRAMING:
                self.send_header(name.upper(), value)
        if self.command == "HEAD" or response.status in (204, 304):
            self.end_headers()
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        chunk = b"%x\r\n%b\r\n" % (len(response.body), response.body) if response.body else b""
        self.wfile.write(chunk + b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = serve

    def handle(self):
        with suppress(OSError):
            super().handle()


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def running(kind, tls=None):
    """Yields the gateway's address, and the port to which it forwards."""
    with Server(("127.0.0.1", 0), Handler) as server:
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            origin_port = placeholder.getsockname()[1]
        server.gateway = kind(origin_port)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", origin_port
        finally:
            server.shutdown()
            for connection in server.gateway.idle:
                connection.close()
