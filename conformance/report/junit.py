"""JUnit XML: red exactly when the verdict is not a pass."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from conformance.report import digest, plain
from conformance.report.model import Report, Result
from conformance.report.text import one_line
from conformance.report.verdict import fails, lacks_evidence


def render(report: Report) -> str:
    root = Element("testsuites", name="conformance", time=f"{report.run.seconds:.3f}")
    for area, results in digest.by_area(report.results).items():
        suite = SubElement(root, "testsuite", name=one_line(area))
        suite.extend([_case(result, report) for result in results])
    root.append(_run_suite(report, already_red=any(_count(root, tag) for tag in ("failure", "error"))))
    totals = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib |= {name: str(_count(element, tag)) for name, tag in totals.items()}
    # Jenkins's schema has no such count at the top, and some readers need a time on all that is below.
    del root.attrib["skipped"]
    for element in (*root, *root.iter("testcase")):
        element.set("time", "0")  # Requirements run side by side, so none has a time of its own.
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _count(element: Element, tag: str) -> int:
    return len(list(element.iter(tag)))


def _case(result: Result, report: Report) -> Element:
    case = Element(
        "testcase", classname=one_line(result.area), name=one_line(f"{result.id}[{result.subject}]")
    )
    if result.outcome == "pass":
        return case
    tag = "skipped"
    if fails(result, strict=report.run.strict):
        tag = "failure"
    elif lacks_evidence(result, strict=report.run.strict):
        tag = "error"
    why = result.reason or (result.finding.summary if result.finding else result.promise)
    detail = SubElement(case, tag, type=result.outcome, message=one_line(f"{result.outcome}: {why}"))
    if result.outcome not in ("inapplicable", "skipped"):
        detail.text = plain.as_text(plain.result_lines(result, report.run.base_url))
    return case


def _run_suite(report: Report, *, already_red: bool) -> Element:
    """The run's identity, and a case for whatever spoils the verdict but belongs to no requirement."""
    suite = Element("testsuite", name="run")
    properties = SubElement(suite, "properties")
    for name, value in ({"Verdict": report.verdict} | digest.identity(report)).items():
        SubElement(properties, "property", name=name.lower(), value=one_line(value))
    if report.problems or (report.verdict != "pass" and not already_red):
        case = SubElement(suite, "testcase", classname="run", name="verdict")
        message = one_line(report.problems[0] if report.problems else digest.meaning(report))
        error = SubElement(case, "error", type=report.verdict, message=message)
        error.text = plain.as_text([*plain.problem_lines(report), plain.verdict_line(report)])
    return suite
