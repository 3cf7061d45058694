import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from conformance.transport.proxy import FORWARD, Handling, Proxy, Reply


@contextmanager
def proxied(handling=FORWARD):
    """A client, and the arrivals at a proxy and at the echoing server behind it."""
    front, back = [], []

    def echo(arrival):
        back.append(arrival)
        cookies = (("set-cookie", "a=1"), ("set-cookie", "b=2"))
        return Handling(answer=Reply(201, cookies, arrival.exchange.request_body))

    def decide(arrival):
        front.append(arrival)
        return handling

    with (
        Proxy("http://127.0.0.1", echo) as upstream,
        Proxy(f"{upstream.url}/base", decide) as proxy,
        httpx.Client(base_url=proxy.url, trust_env=False, verify=False) as client,
    ):
        yield client, proxy, front, back


def raw(proxy, data):
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=5) as connection:
        connection.sendall(data)
        return connection.makefile("rb").read()


def test_a_request_and_its_answer_pass_unchanged():
    with proxied() as (client, proxy, front, back):
        headers = {"host": "signed.test", "connection": "upgrade", "upgrade": "h2c"}
        answer = client.post("/a%2Fb?x=%20+", content=iter([b"in ", b"chunks"]), headers=headers)
        assert client.head("/").status_code == 201
        proxy.close_idle()
        client.get("/")
    assert (answer.text, answer.headers.get_list("set-cookie")) == ("in chunks", ["a=1", "b=2"])
    assert back[0].exchange.url == "http://signed.test/base/a%2Fb?x=%20+"
    assert [(each.connection, each.reused) for each in front] == [(1, False), (1, True), (2, False)]


def test_a_dropped_request_took_effect_once():
    with proxied(Handling(drop=True)) as (client, _, front, back), pytest.raises(httpx.RemoteProtocolError):
        client.post("/")
    assert (len(back), front[0].upstream.status, front[0].exchange.status) == (1, 201, 0)


def test_an_answer_of_its_own_is_not_forwarded():
    with proxied(Handling(answer=Reply(503))) as (client, _, _, back):
        assert (client.post("/").status_code, back) == (503, [])


def test_both_directions_can_be_rewritten():
    handling = Handling(
        rewrite=lambda answer: Reply(200, (), answer.body * 2), headers={"Accept": None}, target="/other"
    )
    with proxied(handling) as (client, _, _, back):
        assert client.post("/", content=b"ab").text == "abab"
    assert (back[0].target, back[0].exchange.request_headers.get("accept")) == ("/base/other", None)


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", b"HTTP/1.1 201"),
        (b"PUT / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx", b"HTTP/1.1 100"),
        (b"nonsense\r\n\r\n", b"HTTP/1.1 400"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", b"HTTP/1.1 413"),
        (b"\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n", b"HTTP/1.1 201"),
        (b"CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 400"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", b"HTTP/1.1 400"),
        pytest.param(b"GET / HTTP/1.1\r\nX: ".ljust(256 * 1024 + 4, b"x"), b"HTTP/1.1 431", id="long head"),
    ],
)
def test_unusual_requests(data, start):
    with proxied() as (_, proxy, _, _):
        assert raw(proxy, data).startswith(start)


def test_http_1_0_is_kept_alive_when_it_asks():
    first = b"PUT / HTTP/1.0\r\nConnection: Keep-Alive\r\nX: \xff\r\nContent-Length: 1\r\n\r\nx"
    with proxied() as (_, proxy, front, _):
        assert raw(proxy, first + b"GET / HTTP/1.0\r\n\r\n").count(b"HTTP/1.1 201") == 2
    assert [each.reused for each in front] == [False, True]


@pytest.mark.parametrize(
    ("sent", "body", "error"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", b"to the end", ""),
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx", b"x", ""),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nA: b\r\n\r\n", b"x", ""),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx", b"", "the connection was closed"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n", b"", "the body is larger"),
        (b"HTTP/1.1 200 OK\r\nsecret\r\n\r\n", b"", "not plain HTTP/1.1"),
    ],
)
def test_unusual_responses(sent, body, error):
    seen = []
    with (
        socket.create_server(("127.0.0.1", 0)) as upstream,
        Proxy(
            f"http://127.0.0.1:{upstream.getsockname()[1]}", lambda each: seen.append(each) or FORWARD
        ) as proxy,
        ThreadPoolExecutor(1) as pool,
    ):
        received = pool.submit(raw, proxy, b"GET / HTTP/1.0\r\n\r\n")
        with upstream.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(sent)
        assert received.result().partition(b"\r\n\r\n")[2] == body
    said = seen[0].exchange.error or ""
    assert said.startswith(error) and bool(said) == bool(error) and "secret" not in said


def test_a_crash_in_the_callback_is_not_lost():
    with pytest.raises(ZeroDivisionError), Proxy("http://127.0.0.1", lambda _: 1 / 0) as proxy:
        assert raw(proxy, b"GET / HTTP/1.0\r\n\r\n") == b""
