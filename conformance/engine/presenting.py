"""From raw records to what may be shown. Nothing reaches a report, a log or a HAR file another way."""

import datetime
import time
from collections.abc import Mapping, Sequence
from typing import Any

from conformance.driver.driver import Driver
from conformance.driver.excerpts import shown_body
from conformance.driver.parameters import Shape
from conformance.engine.issued import learn_issued
from conformance.history.delivery import Delivery
from conformance.history.records import Purpose, Record
from conformance.history.redaction import Redactor
from conformance.report.model import Finding, LoggedExchange, Report, Result, ShownExchange

MAX_EXCHANGES = 24
OPENING_EXCHANGES = 3
MAX_SUMMARY = 1000
MAX_RESPONSE_TEXT = 2000
MAX_REQUEST_TEXT = 20_000
MAX_LOGGED_TEXT = 100_000
MAX_HEADERS = 50
# Read beyond the cut, so that a secret which straddles it is still recognised.
_OVERLAP = 2000
_DELIVERIES = {
    Delivery.SPLIT: "the headers and the body were written separately",
    Delivery.DROPPED: "the connection was closed as soon as the request was sent",
    Delivery.UNREAD: "the connection was closed as the answer began",
    Delivery.CUT: "the connection was closed in the middle of the body",
}


class Presenter:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._redactor = driver, driver.redactor
        self._epoch = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=time.monotonic())

    def text(self, text: str, limit: int = MAX_SUMMARY) -> str:
        if not text:
            return ""
        shown = self._redactor.text(_encodable(text[: limit + _OVERLAP]))
        return shown if len(text) <= limit else f"{shown[:limit]}… ({len(text):,} characters)"

    def learn_secrets(self, records: Sequence[Record]) -> None:
        """Now that an example will be shown, even pieces of the secrets that it was issued are looked for."""
        for record in records:
            for secret in learn_issued(record, self._driver):
                self._redactor.add_secret(secret)

    def archived(self, records: Sequence[Record]) -> list[LoggedExchange]:
        """All are learnt from first, since a secret can turn up before the answer that issues it."""
        for record in records:
            learn_issued(record, self._driver)
        return [self._logged(record) for record in records]

    def finding(
        self,
        summary: str,
        records: Sequence[Record],
        example: Mapping[str, Any] | None = None,
        story: Sequence[str] = (),
        steps: Mapping[Record, str] | None = None,
    ) -> Finding:
        ordered = sorted(dict.fromkeys(records), key=lambda record: record.exchange.sent)
        if len(ordered) > MAX_EXCHANGES:
            ordered = ordered[:OPENING_EXCHANGES] + ordered[OPENING_EXCHANGES - MAX_EXCHANGES :]
        return Finding(
            summary=self.text(summary),
            # The values of a create are plain to see in its request.
            example={
                name: self.text(str(value))
                for name, value in (example or {}).items()
                if not isinstance(value, Shape)
            },
            story=[self.text(step) for step in story],
            exchanges=[
                ShownExchange(
                    **self._fields(each, ordered[0].exchange.sent, MAX_RESPONSE_TEXT),
                    step=self.text((steps or {}).get(each, "")),
                )
                for each in ordered
            ],
        )

    def _logged(self, record: Record) -> LoggedExchange:
        sent = record.exchange.sent
        return LoggedExchange.model_validate(
            self._fields(record, sent, MAX_LOGGED_TEXT)
            | {
                "started": self._epoch + datetime.timedelta(seconds=sent),
                "outcome": record.outcome.name.lower(),
            }
            | {"resource": record.resource, "operation": record.operation}
        )

    def _fields(self, record: Record, start: float, body_limit: int) -> dict[str, Any]:
        exchange, errors = record.exchange, self._driver.target.contract_of(record.resource).errors

        def optional(selector: str | None) -> str | None:
            value = exchange.select_text(selector)
            return value and self.text(value, 200)

        body, left_out = shown_body(record, self._driver)
        notes = (
            _DELIVERIES.get(exchange.delivery),
            exchange.note,
            *_controls(record),
            left_out,
            exchange.error,
        )
        return {
            "caller": str(record.actor),
            "method": exchange.method,
            "url": self.text(exchange.url, MAX_REQUEST_TEXT),
            "request_headers": self._headers(exchange.request_headers),
            "request_body": self.text(exchange.request_body.decode(errors="replace"), MAX_REQUEST_TEXT),
            "status": exchange.status or None,
            "response_headers": self._headers(exchange.headers),
            "response_body": self.text(body, body_limit),
            "key": None if record.accepted else optional(errors.key),
            "correlation": optional(errors.correlation),
            "note": self.text("; ".join(filter(None, notes))),
            "controls": list(dict.fromkeys(state.name for state in record.controls)),
            "sent_ms": round(1000 * (exchange.sent - start), 2),
            "answered_ms": round(1000 * (exchange.answered - start), 2) if exchange.answered else None,
            "raced": exchange.delivery is Delivery.RACED,
            "side": "origin" if record.purpose is Purpose.ARRIVAL else "caller",
        }

    def _headers(self, raw: Mapping[str, str]) -> dict[str, str]:
        first = list(raw.items())[:MAX_HEADERS]
        shown = self._redactor.headers(
            {name[:200]: _encodable(value[: MAX_RESPONSE_TEXT + _OVERLAP]) for name, value in first}
        )
        return {
            name: value if len(value) <= MAX_RESPONSE_TEXT else f"{value[:MAX_RESPONSE_TEXT]}…"
            for name, value in shown.items()
        }


def redact_result(result: Result, redactor: Redactor) -> None:
    """What comes from the target file or the command line, and so has passed no presenter."""
    result.reason, result.rerun = redactor.text(result.reason), redactor.text(result.rerun)
    result.notes = list(map(redactor.text, result.notes))
    result.omissions = list(map(redactor.text, result.omissions))


def redact_report(report: Report, redactor: Redactor) -> None:
    run = report.run
    run.target, run.selection = redactor.text(run.target), list(map(redactor.text, run.selection))
    run.target_version = run.target_version and redactor.text(run.target_version)
    report.problems = list(map(redactor.text, report.problems))
    for waiver in report.waivers:
        waiver.reason = redactor.text(waiver.reason)
    for result in report.results:
        redact_result(result, redactor)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _controls(record: Record) -> list[str]:
    subjects: dict[str, list[str]] = {}
    for state in record.controls:
        subjects.setdefault(state.name, []).extend(str(value) for _, value in state.arguments)
    return [
        f"{name} was on" + (f" for {', '.join(values)}" if values else "")
        for name, values in subjects.items()
    ]
