"""Discovering a contract, from reading the file to its new text."""

from dataclasses import dataclass
from pathlib import Path

from conformance.discovery.editing import Editor
from conformance.discovery.lines import lines_for
from conformance.discovery.survey import Survey
from conformance.engine import events, interruptions
from conformance.engine.interruptions import INTERRUPTED
from conformance.engine.plan import Plan
from conformance.engine.run import Run
from conformance.options import Options
from conformance.spec import partial
from conformance.spec.contract import built_in
from conformance.spec.loading import Source


@dataclass(frozen=True)
class Discovery:
    text: str | None
    """The whole target file. None if the survey did not get to its end."""
    problems: list[str]
    offers: int = 0


def discover(source: Source, options: Options) -> Discovery:
    """Raises UsageError or TargetError before anything is sent."""
    provisional = partial.provisional(source)
    provisional.target()
    text, survey = Path(source.location).read_bytes().decode("utf-8-sig"), Survey(source)
    run = Run(Plan(provisional, options, [survey], {}), events.log)
    with interruptions.interruptible():
        try:
            run.prepare()
        except KeyboardInterrupt:
            run.problems.append(INTERRUPTED)
        finally:
            summary = run.clean_up()
    unusable = [why for each in run.driver.capabilities.values() for why in each.unusable.values()]
    left = [*(f"not deleted: {each}" for each in summary.left)]
    problems = list(dict.fromkeys([*summary.problems, *unusable, *left]))
    if not survey.complete:
        return Discovery(None, problems)
    written = partial.as_table(source.document.get("contract"))
    inherited = built_in(written["extends"])["areas"] if "extends" in written else []
    tried = {name: notes for name, notes in survey.notes.items() if notes.areas}
    editor, lines = Editor(text), lines_for(tried, written, inherited)
    editor.drop_open(("contract",))
    for line in lines:
        editor.add(line)
    editor.remark([remark for notes in tried.values() for remark in notes.remarks])
    return Discovery(editor.text, problems, sum(line.offered for line in lines))
