"""Putting the app on a socket."""

import os
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from conformance.reference.core.startup import SetupError

BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        raise SetupError(f"Cannot listen on {host} port {port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def reachable_url(listener: socket.socket) -> str:
    """The listener's URL, with loopback in place of a wildcard address."""
    return url(listener).replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step, readable by its owner alone."""
    if path.exists() and not path.is_file():
        raise SetupError(f"Cannot write {path}: it is not a regular file.")
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from error


def exit_with_stdin() -> None:
    """Do not outlive the parent process. Every write is a transaction, so there is nothing to finish."""

    def watch() -> None:
        with suppress(OSError):
            while os.read(0, 4096):
                pass
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def run(app: ASGIApp, listeners: list[socket.socket], announce: Callable[[], None]) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=2,
    )
    config.load()
    with suppress(KeyboardInterrupt):
        announce()
        uvicorn.Server(config).run(listeners)
