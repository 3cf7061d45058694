"""From raw exchanges to the redacted findings of a report. Nothing reaches a report another way."""

from collections.abc import Mapping, Sequence
from typing import Any

from conformance.authoring.context import Site
from conformance.driver.parameters import Shape
from conformance.history.messages import Exchange
from conformance.history.outcomes import is_success
from conformance.report import model

MAX_EXCHANGES = 24
OPENING_EXCHANGES = 3
MAX_SUMMARY = 1000
MAX_RESPONSE_TEXT = 2000
MAX_REQUEST_TEXT = 20_000
MAX_HEADERS = 50
# Read beyond the cut, so that a secret which straddles it is still recognised.
_OVERLAP = 2000


def clean(site: Site, text: str, limit: int = MAX_SUMMARY) -> str:
    shown = site.redactor.text(text[: limit + _OVERLAP].encode(errors="replace").decode())
    return shown if len(text) <= limit else f"{shown[:limit]}… ({len(text):,} characters)"


def finding(
    site: Site,
    summary: str,
    exchanges: Sequence[Exchange],
    example: Mapping[str, Any] | None = None,
    story: Sequence[str] = (),
) -> model.Finding:
    if site.behind and not any(exchange.at_origin for exchange in exchanges):
        exchanges = list(dict.fromkeys(side for each in exchanges for side in (each, *site.behind(each))))
    ordered = sorted(exchanges, key=lambda exchange: exchange.sent)
    if len(ordered) > MAX_EXCHANGES:
        ordered = ordered[:OPENING_EXCHANGES] + ordered[OPENING_EXCHANGES - MAX_EXCHANGES :]
    return model.Finding(
        summary=clean(site, summary),
        # The values of a create are plain to see in its request.
        example={
            name: clean(site, str(value))
            for name, value in (example or {}).items()
            if not isinstance(value, Shape)
        },
        story=[clean(site, step) for step in story],
        exchanges=[_record(site, exchange, ordered[0].sent) for exchange in ordered],
    )


def _record(site: Site, exchange: Exchange, start: float) -> model.ShownExchange:
    contract = site.target.contract

    def optional(selector: str | None) -> str | None:
        value = exchange.select_text(selector)
        return value and clean(site, value, 200)

    def headers(raw: Mapping[str, str]) -> dict[str, str]:
        shortened = {
            name[:200]: clean(site, value, MAX_RESPONSE_TEXT)
            for name, value in list(raw.items())[:MAX_HEADERS]
        }
        return site.redactor.headers(shortened)

    return model.ShownExchange(
        caller=exchange.caller,
        method=exchange.method,
        url=clean(site, exchange.url, MAX_REQUEST_TEXT),
        request_headers=headers(exchange.request_headers),
        request_body=clean(site, exchange.request_body.decode(errors="replace"), MAX_REQUEST_TEXT),
        status=exchange.status or None,
        response_headers=headers(exchange.headers),
        response_body=clean(site, exchange.text, MAX_RESPONSE_TEXT),
        key=None if is_success(exchange, contract) else optional(contract.errors.key),
        correlation=optional(contract.errors.correlation),
        note=clean(site, "; ".join(filter(None, (exchange.note, exchange.error)))),
        sent_ms=round(1000 * (exchange.sent - start), 2),
        answered_ms=round(1000 * (exchange.answered - start), 2) if exchange.answered else None,
        raced=exchange.raced,
        side="origin" if exchange.at_origin else "caller",
    )
