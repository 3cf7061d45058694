"""Reading an earlier report, and finding the refusals that have changed since."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from conformance.report.digest import grouped
from conformance.report.model import WHOLE_TARGET, Cause, LegacyForm, Report
from conformance.report.text import one_line

MAX_BYTES = 64 * 1024 * 1024
_Form = tuple[int, str | None]


class ReportError(Exception):
    """A file is not a usable report. The message names it and says why."""

    def __init__(self, path: str | Path, why: str) -> None:
        super().__init__(one_line(f"{path}: {why}"))


def load_report(path: str | Path) -> Report:
    document = _read_json(path)
    if not isinstance(document, dict) or "format" not in document:
        raise ReportError(
            path, 'not a conformance report, since it has no "format"; give a run\'s report.json'
        )
    if isinstance(document["format"], int) and document["format"] > 1:
        raise ReportError(
            path,
            f"report format {document['format']} is newer than this suite; upgrade pytest-api-conformance",
        )
    try:
        return Report.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise ReportError(path, f"not a valid report: {place}: {first['msg']}") from None


def _read_json(path: str | Path) -> object:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ReportError(path, "a report may hold 64 MiB at most")
        if not content.strip():
            raise ReportError(path, "the file is empty")
        return json.loads(content, object_pairs_hook=_without_repeats)
    except OSError as error:
        hint = "; give the report.json in it" if Path(path).is_dir() else ""
        raise ReportError(path, f"{error.strerror or 'cannot be read'}{hint}") from None
    except UnicodeDecodeError:
        raise ReportError(path, "this is not UTF-8, or it was cut short; give a run's report.json") from None
    except RecursionError:
        raise ReportError(path, "not a report: it is nested too deeply") from None
    except ValueError as error:
        raise ReportError(path, f"not valid JSON ({error}); was it cut short or edited?") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """After a bad merge a field can stand twice, and neither value can be trusted."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        name = next(name for name, same in grouped(pairs, lambda pair: pair[0]).items() if len(same) > 1)
        raise ValueError(f'"{name}" stands twice in one object')
    return fields


@dataclass(frozen=True)
class Change:
    """A refusal that no longer has the form that the baseline recorded."""

    cause: str
    subject: str
    before: str
    after: str

    def __str__(self) -> str:
        where = "" if self.subject == WHOLE_TARGET else f" on {self.subject}"
        return one_line(f"{self.cause}{where} was {self.before}, and is now {self.after}")


def changed_causes(
    old: Report, causes: Iterable[Cause], legacy: Iterable[LegacyForm], allowed: Mapping[str, Collection[str]]
) -> list[Change]:
    """What changed, among the causes and legacy endpoints that both runs saw.

    `allowed` has the keys that the contract lists for each refusal.
    """
    before, after = _forms(old.causes), _forms(causes)
    changes = [
        Change(cause, subject, _spell(forms), _spell(after[cause, subject]))
        for (cause, subject), forms in before.items()
        if (cause, subject) in after
        and _differs(forms, after[cause, subject], allowed.get(cause.partition("/")[0], ()))
    ]
    was, now = _legacy_forms(old.legacy), _legacy_forms(legacy)
    return changes + [
        Change(
            f"legacy endpoint {name}",
            WHOLE_TARGET,
            " or ".join(sorted(forms)),
            " or ".join(sorted(now[name])),
        )
        for name, forms in was.items()
        if now.get(name, set()) - forms
    ]


def comparable(old: Report, causes: Iterable[Cause], legacy: Iterable[LegacyForm]) -> int:
    """How many causes and legacy endpoints both runs saw."""
    shared_causes = _forms(old.causes).keys() & _forms(causes).keys()
    return len(shared_causes) + len(_legacy_forms(old.legacy).keys() & _legacy_forms(legacy).keys())


def _differs(before: set[_Form], after: set[_Form], listed: Collection[str]) -> bool:
    # No caller can have relied on a key where there was none.
    novel = {form for form in after - before if (form[0], None) not in before}
    if not novel:
        return False
    if novel == after:
        return True
    # An old form lives on. Which others a run meets is chance, as long as the contract lists them.
    old_keys = {key for _, key in before}
    old_statuses = {status for status, _ in before}
    if any(key in old_keys or status not in old_statuses for status, key in novel):
        return True
    return any(key not in listed for _, key in novel | (before - after))


def _forms(causes: Iterable[Cause]) -> dict[tuple[str, str], set[_Form]]:
    groups = grouped(causes, lambda cause: (cause.cause, cause.subject))
    return {name: {(cause.status, cause.key) for cause in group} for name, group in groups.items()}


def _spell(forms: set[_Form]) -> str:
    return " or ".join(
        sorted(f"{status} without a key" if key is None else f'{status} "{key}"' for status, key in forms)
    )


def _legacy_forms(legacy: Iterable[LegacyForm]) -> dict[str, set[str]]:
    def spell(form: LegacyForm) -> str:
        fields = f" with {', '.join(sorted(form.fields))}" if form.fields else ""
        return f"{form.status} {form.media_type or 'untyped'}{fields}"

    return {name: set(map(spell, forms)) for name, forms in grouped(legacy, lambda form: form.name).items()}
