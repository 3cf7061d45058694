"""The part of a response that may be shown: what is the run's own, and a count of the rest."""

from conformance.driver.driver import Driver
from conformance.history.records import Record


def shown_body(record: Record, driver: Driver) -> tuple[str, str]:
    """The text to show, not yet redacted, and a note on what was left out of it."""
    return record.exchange.text, ""
