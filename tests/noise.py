"""A bad network on loopback: python -m tests.noise PORT UPSTREAM_PORT [--rate 0.01] [--mode MODE]...

Each request is disturbed with the given probability. A status is answered in the target's place, as a load
balancer would; `drop` and `reset` end the connection before the request arrives, and `lose` after it has
taken effect.
"""

import argparse
import asyncio
import random
import re
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

MODES = ("502", "503", "504", "429", "drop", "reset", "lose")
REQUEST_LINE = re.compile(rb"[A-Z]+ /\S* HTTP/1\.1\r\n")


class Downstream(asyncio.Protocol):
    def __init__(self, options, dice):
        self.options, self.dice = options, dice
        self.upstream, self.waiting = None, []
        self.deaf = self.losing = False

    def connection_made(self, transport):
        self.transport = transport
        self.connecting = asyncio.ensure_future(self.connect())

    async def connect(self):
        try:
            self.upstream, _ = await asyncio.get_running_loop().create_connection(
                lambda: Upstream(self), "127.0.0.1", self.options.upstream
            )
        except OSError:
            self.transport.close()
            return
        self.upstream.writelines(self.waiting)
        if self.transport.is_closing():
            self.upstream.close()

    def data_received(self, data):
        if REQUEST_LINE.match(data) and self.dice.random() < self.options.rate:
            self.disturb(self.dice.choice(self.options.mode or MODES), data)
        if not self.deaf:
            (self.upstream.write if self.upstream else self.waiting.append)(data)

    def disturb(self, mode, request):
        self.losing, self.deaf = mode == "lose", mode != "lose"
        if mode == "reset":
            linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        if mode in ("drop", "reset"):
            self.transport.abort()
        elif self.deaf:
            page = f"<p>{mode} from the balancer</p>"
            head = [f"HTTP/1.1 {mode} Noise", "Content-Type: text/html", f"Content-Length: {len(page)}"]
            head += ["Connection: close", *["Retry-After: 1"] * (mode == "429")]
            self.transport.write(
                "\r\n".join([*head, "", "" if request.startswith(b"HEAD") else page]).encode()
            )

    def connection_lost(self, _):
        if self.upstream:
            self.upstream.close()


class Upstream(asyncio.Protocol):
    def __init__(self, downstream):
        self.downstream = downstream

    def data_received(self, data):
        if self.downstream.losing:
            self.downstream.transport.close()
        else:
            self.downstream.transport.write(data)

    def connection_lost(self, _):
        self.downstream.transport.close()


@contextmanager
def noisy(url, *arguments, program=(sys.executable, __file__)):
    """Yields the address of a proxy in front of `url`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*program, str(port), str(urlsplit(url).port), *arguments]) as proxy:
        try:
            while proxy.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            proxy.kill()


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("upstream", type=int)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--mode", action="append", choices=MODES)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    dice = random.Random(options.seed)
    server = await asyncio.get_running_loop().create_server(
        lambda: Downstream(options, dice), "127.0.0.1", options.port, backlog=1024
    )
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
