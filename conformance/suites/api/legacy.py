"""errors: refusals keep their form from one release to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import REFUSED, seen
from conformance.authoring.needs import applies_if
from conformance.authoring.requirements import examples, for_each, requirement
from conformance.driver.violations import Violation
from conformance.errors import NoEvidence
from conformance.spec.placeholders import leaves
from conformance.suites.api.probes import Probe, all_probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response


def _provoke(api: Api, name: str, first: Parameters) -> Response:
    return api.owner.send(api.calls.outside_contract("legacy", api.target.legacy[name], first))


@requirement(
    "errors.legacy",
    evidence=[REFUSED],
    needs=[applies_if("a legacy endpoint", lambda s: s.target.legacy, "no endpoint is declared legacy")],
    whole_target=True,
    weight=0,
)
@for_each(name=lambda api: list(api.target.legacy))
@examples(first=parameters())
def legacy(api: Api, name: str, first: Parameters) -> None:
    """An old endpoint goes on refusing with a plain message, in one form.

    Provokes it three times. Its form is recorded in the report, for comparison with a baseline.

    Evidence: the endpoint refused.
    """
    answers = [_provoke(api, name, api.another(first)) for _ in range(3)]
    forms = [_form(name, answer) for answer in answers]
    for answer, form in zip(answers, forms, strict=True):
        if not 400 <= answer.status < 500:
            raise Violation(f"the legacy endpoint {name} got {answer.status}, where it must refuse", [answer])
        if not _holds_text(answer.exchange.body):
            raise Violation(f"the legacy endpoint {name} refused without a message", [answer])
        if form != forms[0]:
            raise Violation(f"the legacy endpoint {name} refuses in more than one form", [answers[0], answer])
    api.scope.forms.append(forms[0])


def _holds_text(body: object) -> bool:
    return any(isinstance(leaf, str) and leaf.strip() for _, leaf in leaves(body))


def _form(name: str, answer: Response) -> dict[str, object]:
    body = answer.exchange.body
    fields = {".".join(part for part in location if isinstance(part, str)) for location, _ in leaves(body)}
    media_type = answer.exchange.headers.get("content-type", "").partition(";")[0].strip().lower()
    return {"name": name, "status": answer.status, "media_type": media_type, "fields": sorted(fields - {""})}


def _baseline_cases(api: Api) -> list[Probe | str]:
    return [*all_probes(api), *(api.target.legacy if api.name == next(iter(api.target.resources)) else ())]


@requirement(
    "errors.baseline",
    evidence=[seen("a request was answered", lambda record: record.accepted or record.refused)],
    needs=[applies_if("a baseline", lambda s: s.options.baseline, "no --baseline was given")],
    demanded_by=lambda options: options.baseline,
    weight=0,
)
@for_each(probe=_baseline_cases)
@examples(first=parameters())
def baseline(api: Api, probe: Probe | str, first: Parameters) -> None:
    """Each cause keeps the status and key that it has in the baseline, and each legacy endpoint its form.

    Provokes each cause. At the end of the run, all that was observed is compared with the earlier report.

    Evidence: at least one cause was seen in both runs and compared.
    """
    if isinstance(probe, str):
        if (answer := _provoke(api, probe, first)).unanswered:
            raise NoEvidence(f"the legacy endpoint {probe} got {answer}")
        api.scope.forms.append(_form(probe, answer))
    else:
        probe.provoke(api, first)
