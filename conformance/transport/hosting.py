"""Serving a user's app on loopback, in this process: ASGI on uvicorn, WSGI on waitress."""

import asyncio
import importlib
import inspect
import io
import logging
import os
import socket
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, reduce
from typing import Any

import anyio.to_thread
import uvicorn
from waitress import wasyncore
from waitress.server import create_server

from conformance.errors import first_of
from conformance.options import UsageError

# More than the 24 examples of 8 connections that a run has by default: copies that queue do not race.
THREADS = 256
BACKLOG = 2048
KEEP_ALIVE_SECONDS = 120
LIFESPAN_SECONDS = 120.0
GRACE_SECONDS = 2

_App = Callable[..., Any]
_Message = dict[str, Any]
_NO_APP = "is neither an ASGI app (scope, receive, send) nor a WSGI app (environ, start_response)"
_SERVER_LOGGERS = ("asyncio", "uvicorn.access", "uvicorn.error", "waitress", "waitress.queue")
_REQUEST_FIELDS = ("method", "path", "raw_path", "query_string", "headers")
# Waitress does not hand out its threads, so they are told from those that were there before.
_STARTING_WORKERS = threading.Lock()

logger = logging.getLogger(__name__)
logger.addHandler(logging.NullHandler())
# Without a handler of its own, so that its warnings reach stderr unless logging is set up otherwise.
_crash_log = logging.getLogger("conformance.app")


def load_app(reference: str) -> object:
    """The object named by `module:name`, imported from the current directory."""
    module_name, _, name = reference.partition(":")
    if module_name.endswith(".py") or not (
        all(module_name.split(".")) and all(part.isidentifier() for part in name.split("."))
    ):
        raise UsageError(f"{reference!r} does not name an app: write module:name, as in shop.main:app")
    # Left in place, since an app may import more of its own modules while it serves.
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot import {module_name}: {_one_line(error)}") from None
    try:
        app: object = reduce(getattr, name.split("."), module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot get {name} from {module_name}: {_one_line(error)}") from None
    if not callable(app):
        raise UsageError(f"{reference} is not an app: it is of type {type(app).__name__}, and not callable")
    return app


@contextmanager
def serve(app: object) -> Iterator[str]:
    """Serve an ASGI or WSGI app on a free port, and yield its base URL.

    What goes wrong after startup, in a request or in the lifespan's shutdown, is only logged.
    """
    if not callable(app):
        raise UsageError(f"an object of type {type(app).__name__} {_NO_APP}")
    serving = _serving_asgi if _is_asgi(app) else _serving_wsgi
    _warn_once.cache_clear()
    with socket.create_server(("127.0.0.1", 0), backlog=BACKLOG) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with serving(app, listener):
            yield url


def _is_asgi(app: _App) -> bool:
    """Decided by the number of arguments, since a plain function that returns a coroutine is ASGI too."""
    name = getattr(app, "__name__", f"an object of type {type(app).__name__}")
    is_async = inspect.iscoroutinefunction(app) or inspect.iscoroutinefunction(type(app).__call__)
    try:
        needed = _arguments_needed(app)
    except ValueError:
        raise UsageError(f"{name} {_NO_APP}") from None
    makes_apps = inspect.isclass(app) and not (hasattr(app, "__iter__") or hasattr(app, "__await__"))
    if needed is None and not makes_apps:
        needed = 3 if is_async else _arguments_by_trial(app)
    if makes_apps or needed in (0, 1):
        raise UsageError(f"{name} looks like an app factory, not an app: call it, and give what it returns")
    if needed != 3 and (needed != 2 or is_async):
        raise UsageError(f"{name} {_NO_APP}")
    return needed == 3


def _arguments_needed(app: _App) -> int | None:
    """None for a wrapper that takes `*args` and does not say what it wraps."""
    for follow_wrapped in (False, True):
        parameters = inspect.signature(app, follow_wrapped=follow_wrapped).parameters.values()
        if not any(each.kind is each.VAR_POSITIONAL for each in parameters):
            positional = (each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
            return sum(each.default is each.empty for each in positional)
    return None


def _arguments_by_trial(app: _App) -> int:
    """Call it as ASGI. A coroutine that is never awaited does nothing, and WSGI rejects a third argument."""
    try:
        result = app({"type": "lifespan", "asgi": {"version": "3.0"}}, None, None)
    except Exception:
        return 2
    if inspect.iscoroutine(result):
        result.close()
    return 3 if inspect.isawaitable(result) else 0 if callable(result) else 2


@contextmanager
def _serving_asgi(app: _App, listener: socket.socket) -> Iterator[None]:
    watched = _WatchedLifespan(app)
    config = _Config(
        watched,
        interface="asgi3",
        http="httptools",
        ws="none",
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    loop, ended = asyncio.new_event_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS, thread_name_prefix="app"))
    task = loop.create_task(server.serve_with_threads(listener))

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop):
            try:
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)
            finally:
                server.settled.set()
                ended.set()

    thread = threading.Thread(target=run, name="app-server", daemon=True)
    with _logs_diverted([thread]):
        thread.start()
        try:
            if not server.settled.wait(LIFESPAN_SECONDS):
                raise UsageError(f"the app's lifespan did not finish its startup in {LIFESPAN_SECONDS:g} s")
            if watched.failure or not server.started:
                raise UsageError(
                    f"the app failed to start: {watched.failure or 'its lifespan gave no reason'}"
                )
            yield
        finally:
            server.should_exit = True
            if server.started and not ended.wait(GRACE_SECONDS + LIFESPAN_SECONDS):
                logger.error("the app's lifespan did not finish its shutdown in %g s", LIFESPAN_SECONDS)
            with suppress(RuntimeError):  # The loop is closed already.
                loop.call_soon_threadsafe(task.cancel)
            _join([thread])


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Logging belongs to the process that we are a guest in."""


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.settled = threading.Event()
        """Startup has succeeded or failed."""

    async def serve_with_threads(self, listener: socket.socket) -> None:
        # Starlette runs sync handlers under this limit, which is 40 by default.
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        with suppress(SystemExit):  # How uvicorn reports a failed startup.
            await self.serve([listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.settled.set()


class _WatchedLifespan:
    """Notes why a startup failed. Uvicorn only logs that, and takes any exception for "no lifespan"."""

    def __init__(self, app: _App) -> None:
        self._app = app
        self.failure = ""

    async def __call__(self, scope: _Message, receive: Callable[[], Awaitable[_Message]], send: _App) -> None:
        if scope["type"] != "lifespan":
            await self._app(scope, receive, send)
            return
        starting = ending = False

        async def watched_receive() -> _Message:
            nonlocal starting, ending
            message = await receive()
            starting, ending = message["type"] == "lifespan.startup", message["type"] == "lifespan.shutdown"
            return message

        async def watched_send(message: _Message) -> None:
            nonlocal starting
            if message["type"] == "lifespan.startup.failed":
                self.failure = str(message.get("message", "")).strip().rpartition("\n")[2]
            else:
                starting = False
            await send(message)

        try:
            await self._app(scope, watched_receive, watched_send)
        except (Exception, SystemExit) as error:
            # An app without a lifespan may take the startup message for a request's body.
            if starting and not (isinstance(error, KeyError) and str(error).strip("'") in _REQUEST_FIELDS):
                logger.exception("the app's lifespan failed")
                self.failure = _one_line(error)
            elif ending:
                _tell_of(error)
            raise


@contextmanager
def _serving_wsgi(app: _App, listener: socket.socket) -> Iterator[None]:
    def hosted(environ: dict[str, Any], start_response: _App) -> Any:
        environ["wsgi.errors"] = _ErrorLog()
        try:
            return app(environ, start_response)
        except SystemExit as error:  # Waitress would leave the request unanswered.
            raise RuntimeError("the app called sys.exit") from error

    channels: dict[int, Any] = {}
    with _STARTING_WORKERS:
        before = set(threading.enumerate())
        server = create_server(
            hosted,
            map=channels,
            sockets=[listener],
            threads=THREADS,
            backlog=BACKLOG,
            connection_limit=2 * BACKLOG,
            channel_timeout=KEEP_ALIVE_SECONDS,
        )
        workers = [each for each in set(threading.enumerate()) - before if each.name.startswith("waitress")]
    stopping = threading.Event()

    def run() -> None:
        # The server's own `run` ends only on a signal.
        while not stopping.is_set():
            wasyncore.loop(timeout=0.05, use_poll=True, map=channels, count=1)
        server.task_dispatcher.shutdown(timeout=GRACE_SECONDS)
        wasyncore.close_all(channels)

    thread = threading.Thread(target=run, name="app-server", daemon=True)
    with _logs_diverted([thread, *workers]):
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            _join(workers)


class _ErrorLog(io.TextIOBase):
    """`wsgi.errors`, where Flask writes its tracebacks."""

    def write(self, text: str) -> int:
        if text.strip():
            logger.error("%s", text.rstrip(), exc_info=sys.exception())
            _tell_of(sys.exception())
        return len(text)


@contextmanager
def _logs_diverted(threads: list[threading.Thread]) -> Iterator[None]:
    """Send this server's complaints to our logger. Other servers in the process log as before."""

    def divert(record: logging.LogRecord) -> bool:
        if threading.current_thread() not in threads:
            return True
        if record.levelno >= logging.WARNING:
            logger.handle(record)
            _tell_of(record.exc_info[1] if record.exc_info else None)
        return False

    for name in _SERVER_LOGGERS:
        logging.getLogger(name).addFilter(divert)
    try:
        yield
    finally:
        for name in _SERVER_LOGGERS:
            logging.getLogger(name).removeFilter(divert)


def _tell_of(error: BaseException | None) -> None:
    """Without its message, which may hold a secret that the suite knows nothing of."""
    error = error and first_of(error)
    if isinstance(error, Exception) and (frames := traceback.extract_tb(error.__traceback__)):
        installed = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), __file__)
        last = ([frame for frame in frames if not frame.filename.startswith(installed)] or frames)[-1]
        _warn_once(f"the app raised {type(error).__name__} at {last.filename}:{last.lineno}")


@cache
def _warn_once(line: str) -> None:
    _crash_log.warning("%s", line)


def _join(threads: Iterable[threading.Thread]) -> None:
    """A thread that is stuck in the app's code cannot be ended, so it is given up."""
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _one_line(error: BaseException) -> str:
    error = first_of(error)
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
