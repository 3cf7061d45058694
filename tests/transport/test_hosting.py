import asyncio
import functools
import http.client
import logging
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI, Request
from flask import Flask
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from werkzeug.middleware.proxy_fix import ProxyFix

from conformance.options import UsageError
from conformance.transport import hosting
from conformance.transport.hosting import load_app, serve

pytestmark = pytest.mark.filterwarnings("error")
APPS = Path(__file__).parents[2] / "fixtures" / "apps"
PATIENCE = 60


def connect(url):
    return closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE))


def get(url):
    with connect(url) as connection:
        connection.request("GET", "/")
        response = connection.getresponse()
        return response.status, response.read().decode()


def threads():
    """All but AnyIO's, which are one pool for the whole process and retire by themselves."""
    return {each for each in threading.enumerate() if not each.name.startswith("AnyIO")}


def python(code):
    return subprocess.run([sys.executable, "-W", "error", "-c", code], capture_output=True, text=True)


async def asgi(scope, receive, send, text="hello"):
    assert scope["type"] == "http"
    await PlainTextResponse(text)(scope, receive, send)


async def asgi_that_reads_first(scope, receive, send):
    await receive()
    await PlainTextResponse("hello" if scope["path"] else "")(scope, receive, send)


def wsgi(environ, start_response, text="hello"):
    start_response("200 OK", [])
    return [text.encode()]


class WsgiClass:
    def __init__(self, environ, start_response):
        self.body = wsgi(environ, start_response)

    def __iter__(self):
        return iter(self.body)


class Opaque:
    def __init__(self, app):
        self.app = app

    def __call__(self, *arguments):
        return self.app(*arguments)


def decorated(app):
    return functools.wraps(app)(lambda *arguments: app(*arguments))


def on_fastapi(handler=lambda: "hello"):
    app = FastAPI()
    app.get("/", response_class=PlainTextResponse)(handler)
    return app


def on_flask(handler=lambda: "hello"):
    app = Flask(__name__)
    app.add_url_rule("/", "index", handler)
    return app


both = pytest.mark.parametrize("framework", [on_fastapi, on_flask])
SHAPES = {
    "fastapi": on_fastapi(),
    "starlette": Starlette(routes=[Route("/", lambda _: PlainTextResponse("hello"))]),
    "asgi function": asgi,
    "asgi that reads first": asgi_that_reads_first,
    "asgi lambda": lambda scope, receive, send: asgi(scope, receive, send),
    "asgi partial": functools.partial(asgi, text="hello"),
    "asgi middleware": GZipMiddleware(on_fastapi()),
    "asgi decorated": decorated(asgi),
    "asgi opaque": Opaque(on_fastapi()),
    "flask": on_flask(),
    "wsgi function": wsgi,
    "wsgi method": on_flask().wsgi_app,
    "wsgi class": WsgiClass,
    "wsgi partial": functools.partial(wsgi, text="hello"),
    "wsgi middleware": ProxyFix(on_flask()),
    "wsgi decorated": decorated(wsgi),
    "wsgi opaque": Opaque(on_flask()),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_an_app_of_any_shape_is_served_and_nothing_is_left(shape):
    before = threads()
    with ExitStack() as still_open, serve(SHAPES[shape]) as url:
        assert get(url) == (200, "hello")
        still_open.enter_context(connect(url)).connect()
    assert threads() <= before


def test_django_is_served_both_ways():
    done = python("""
import httpx
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from conformance.transport.hosting import serve
settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"])
urlpatterns = [path("", lambda request: HttpResponse(type(request).__name__))]
for app in get_asgi_application(), get_wsgi_application():
    with serve(app) as url:
        print(httpx.get(url, trust_env=False, verify=False).text)
""")
    assert (done.stdout.split(), done.stderr) == (["ASGIRequest", "WSGIRequest"], "")


@pytest.mark.parametrize(
    ("thing", "complaint"),
    [
        (on_flask, "on_flask looks like an app factory"),
        (lambda settings: None, "app factory"),
        (lambda *arguments: on_flask(), "app factory"),
        (FastAPI, "FastAPI looks like an app factory"),
        (Flask, "Flask looks like an app factory"),
        ("shop:app", "type str is neither"),
        (lambda a, b, c, d: None, "is neither"),
        (asyncio.wait_for, "wait_for is neither"),
    ],
)
def test_what_is_no_app_is_refused(thing, complaint):
    with pytest.raises(UsageError, match=complaint), serve(thing):
        pass


def test_the_lifespan_surrounds_the_requests_and_gives_them_its_state():
    events = []

    @asynccontextmanager
    async def lifespan(_):
        events.append("startup")
        yield {"greeting": "hello"}
        events.append("shutdown")

    app = FastAPI(lifespan=lifespan)

    @app.get("/")
    def index(request: Request):
        return request.state.greeting

    with serve(app) as url:
        assert events == ["startup"]
        assert get(url) == (200, '"hello"')
    assert events == ["startup", "shutdown"]


def starting_with(step):
    @asynccontextmanager
    async def lifespan(_):
        await step()
        yield

    return Starlette(lifespan=lifespan)


async def no_database():
    raise OSError("no\ndatabase")


async def raises_in_startup(scope, receive, send):
    await receive()
    await no_database()


async def reports_failure(scope, receive, send):
    await receive()
    await send({"type": "lifespan.startup.failed", "message": "no database"})


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        (starting_with(no_database), "OSError: no database"),
        (starting_with(lambda: sys.exit(4)), "it called sys.exit(4)"),
        (raises_in_startup, "OSError: no database"),
        (reports_failure, "no database"),
    ],
)
def test_a_failed_startup_names_its_cause(app, cause):
    before = threads()
    with pytest.raises(UsageError) as raised, serve(app):
        pass
    assert str(raised.value) == f"the app failed to start: {cause}"
    assert threads() <= before


def test_a_startup_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(hosting, "LIFESPAN_SECONDS", 0.2)
    before = threads()
    with pytest.raises(UsageError, match="did not finish its startup"), serve(starting_with(asyncio.Future)):
        pass
    assert threads() <= before


def test_a_failed_shutdown_is_logged(caplog):
    @asynccontextmanager
    async def lifespan(_):
        yield
        raise OSError("cannot flush")

    with serve(Starlette(lifespan=lifespan)):
        pass
    assert "cannot flush" in caplog.text


@both
def test_all_the_connections_of_a_run_are_handled_at_once(framework):
    everyone = threading.Barrier(24 * 8)

    def meet():
        everyone.wait(PATIENCE)
        return "met"

    with serve(framework(meet)) as url, ThreadPoolExecutor(everyone.parties) as pool:
        assert set(pool.map(get, [url] * everyone.parties)) == {(200, "met")}


@both
def test_a_request_is_finished_after_its_client_hangs_up(framework):
    begun, gone, finished = threading.Event(), threading.Event(), threading.Event()

    def work():
        begun.set()
        gone.wait(PATIENCE)
        finished.set()
        return "done"

    with serve(framework(work)) as url:
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: app\r\n\r\n")
            assert begun.wait(PATIENCE)
        gone.set()
        assert finished.wait(PATIENCE)
        assert get(url) == (200, "done")


@both
def test_a_handler_that_hangs_does_not_keep_the_server_from_stopping(framework, monkeypatch):
    monkeypatch.setattr(hosting, "GRACE_SECONDS", 0.1)
    begun, released, finished = threading.Event(), threading.Event(), threading.Event()

    def hang():
        begun.set()
        released.wait(PATIENCE)
        finished.set()
        return "late"

    before = threads()
    with ExitStack() as still_open, serve(framework(hang)) as url:
        still_open.enter_context(connect(url)).request("GET", "/")
        assert begun.wait(PATIENCE)
    assert not finished.is_set()
    released.set()
    for thread in threads() - before:
        thread.join(PATIENCE)
    assert threads() <= before


@both
def test_a_connection_is_kept_alive(framework):
    with serve(framework()) as url, connect(url) as connection:
        sockets = []
        for _ in range(2):
            connection.request("GET", "/")
            connection.getresponse().read()
            sockets.append(connection.sock)
        assert sockets[0] is sockets[1] is not None


@both
@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_an_exception_is_a_500_and_is_logged(framework, error, caplog):
    def crash():
        raise error("out of luck")

    with serve(framework(crash)) as url:
        assert get(url)[0] == 500
    assert f"{error.__name__}: out of luck" in caplog.text


def test_a_crash_is_told_once_by_its_type_and_line():
    done = python("""
import fastapi, flask, httpx
from conformance.transport.hosting import serve
apps = [fastapi.FastAPI(), flask.Flask("app")]
for app in apps:
    app.get("/")(lambda: 1 / 0)
for app in *apps, lambda environ, start_response: 1 / 0:
    with serve(app) as url:
        print(httpx.get(url, trust_env=False, verify=False).status_code)
""")
    told = [f"the app raised ZeroDivisionError at <string>:{line}" for line in (6, 6, 7)]
    assert (done.stdout.split(), done.stderr.splitlines()) == (["500"] * 3, told)


@both
def test_signals_and_logging_are_left_alone(framework):
    def settings():
        loggers = map(logging.getLogger, ("", "uvicorn", "uvicorn.access", "uvicorn.error", "waitress"))
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(each.level, each.propagate, list(each.handlers)) for each in loggers]

    before = settings()
    with serve(framework()):
        assert settings() == before
    assert logging.getLogger("uvicorn.error").filters == []


@both
def test_it_works_on_another_thread_under_a_running_loop(framework):
    async def use():
        with serve(framework()) as url:
            return get(url)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, use()).result() == (200, "hello")


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "hosted_shop.py"
    sys.modules.pop("hosted_shop", None)


def test_an_app_is_loaded_from_the_current_directory(module):
    module.write_text("class site:\n    def app(environ, start_response): ...")
    assert load_app("hosted_shop:site.app").__qualname__ == "site.app"


@pytest.mark.parametrize(
    ("reference", "source", "complaint"),
    [
        ("hosted_shop", "", "write module:name"),
        (":app", "", "write module:name"),
        (".hosted_shop:app", "", "write module:name"),
        ("hosted_shop.py:app", "", "write module:name"),
        ("hosted_shop:make()", "", "write module:name"),
        ("hosted_nothing:app", "", "No module named 'hosted_nothing'"),
        ("hosted_shop:app", "import hosted_driver", "No module named 'hosted_driver'"),
        ("hosted_shop:app", "", "has no attribute 'app'"),
        ("hosted_shop:app", "def", "SyntaxError"),
        ("hosted_shop:app", "raise OSError('no\\ndatabase')", "OSError: no database"),
        ("hosted_shop:app", "import sys; sys.exit(0)", "it called sys.exit(0)"),
        ("hosted_shop:app", "app = 7", "of type int, and not callable"),
    ],
)
def test_a_failure_to_load_is_one_line(module, reference, source, complaint):
    module.write_text(source)
    with pytest.raises(UsageError, match=re.escape(complaint)) as raised:
        load_app(reference)
    assert "\n" not in str(raised.value)
