"""Exchanges as an HTTP Archive, which browsers' developer tools open."""

import threading
from collections.abc import Iterable, Mapping
from http.client import responses
from pathlib import Path
from urllib.parse import parse_qsl

import harfile

from conformance.options import UsageError
from conformance.report.model import LoggedExchange
from conformance.version import __version__

_VERSION = "HTTP/1.1"


class HarWriter:
    """Entries go to the file as they come, from any thread, so that memory does not grow with them."""

    def __init__(self, path: str) -> None:
        self.problem = ""
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._file = Path(path).open("w", encoding="utf-8")  # noqa: SIM115 (it stays open for the run)
        except OSError as error:
            raise UsageError(f"no HAR file can be written at {path}: {error.strerror}") from None
        self._har = harfile.open(self._file, creator=harfile.Creator("pytest-api-conformance", __version__))
        self._lock = threading.Lock()

    def add(self, exchanges: Iterable[LoggedExchange]) -> None:
        with self._lock:
            try:
                for exchange in exchanges if not (self.problem or self._file.closed) else ():
                    self._add(exchange)
            except OSError as error:
                self._give_up(error)

    def close(self) -> None:
        with self._lock:
            try:
                if not self._file.closed:
                    with self._file:
                        self._har.close()
            except OSError as error:
                self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.problem = f"the HAR file could not be written: {error.strerror}"

    def _add(self, exchange: LoggedExchange) -> None:
        sent_type, status = exchange.request_headers.get("content-type", ""), exchange.status or 0
        query = parse_qsl(exchange.url.partition("?")[2], keep_blank_values=True)
        about = filter(None, (exchange.caller, exchange.operation, exchange.resource))
        self._har.add_entry(
            startedDateTime=exchange.started,
            time=exchange.answered_ms or 0,
            request=harfile.Request(
                method=exchange.method,
                url=exchange.url,
                httpVersion=_VERSION,
                headers=_records(exchange.request_headers),
                queryString=[harfile.Record(name, value) for name, value in query],
                postData=harfile.PostData(mimeType=sent_type, text=exchange.request_body)
                if exchange.request_body
                else None,
            ),
            response=harfile.Response(
                status=status,
                statusText=responses.get(status, ""),
                httpVersion=_VERSION,
                headers=_records(exchange.response_headers),
                content=harfile.Content(
                    size=len(exchange.response_body.encode(errors="replace")),
                    mimeType=exchange.response_headers.get("content-type", ""),
                    text=exchange.response_body,
                ),
            ),
            timings=harfile.Timings(send=0, wait=exchange.answered_ms or 0, receive=0),
            comment="; ".join(filter(None, (f"{' '.join(about)}: {exchange.outcome}", exchange.note))),
        )


def _records(headers: Mapping[str, str]) -> list[harfile.Record]:
    return [harfile.Record(name, value) for name, value in headers.items()]
