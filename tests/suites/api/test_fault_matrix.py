"""Each planted fault fails the requirement meant for it, and no legal server is accused.

CONFORMANCE_SEEDS=N repeats everything on N seeds, with the legal variants at the standard depth
unless CONFORMANCE_DEPTH says otherwise.
"""

import os

import pytest

from conformance.reference.faults import FAULTS
from conformance.reference.variants import VARIANTS
from conformance.spec.areas import COMMAND_AREAS
from conformance.suites.catalogue import catalogue
from tests.support import having, served

VARIANT_DEPTH = os.environ.get(
    "CONFORMANCE_DEPTH", "standard" if "CONFORMANCE_SEEDS" in os.environ else "quick"
)
SEEDS = range(1, 1 + int(os.environ.get("CONFORMANCE_SEEDS", "1")))
# These need a document or an earlier report, and have tests of their own.
ELSEWHERE = ("schema.", "errors.baseline")


def impatient(document):
    document["timeouts"] = {"settle": 1.5, "list": 0.5}


def test_every_requirement_has_a_fault():
    wanted = {name for name, each in catalogue().items() if each.area not in COMMAND_AREAS}
    assert wanted == {fault.breaks for fault in FAULTS.values()}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "name", [name for name, fault in FAULTS.items() if not fault.breaks.startswith(ELSEWHERE)]
)
def test_fault_is_caught(name, seed):
    fault = FAULTS[name]
    with served(f"--contract={fault.contract}", f"--fault={name}") as server:
        report = server.judge(impatient, only=[fault.breaks], seed=seed)
        state = server.state()
    assert fault.breaks in having(report, "fail" if catalogue()[fault.breaks].level == "must" else "warn")
    assert (state["on"], state["objects"]) == ([], 0)


LEGAL = {
    "apinizer": [],
    "ietf": ["--contract=ietf"],
    "alibaba-v1": ["--contract=alibaba", "--signature=v1"],
    "alibaba-v3": ["--contract=alibaba", "--signature=v3"],
} | {name: [f"--contract={variant.contract}", f"--variant={name}"] for name, variant in VARIANTS.items()}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", LEGAL)
def test_legal_server_passes(name, seed):
    with served(*LEGAL[name]) as server:
        report = server.judge(seed=seed, strict=True, depth=VARIANT_DEPTH if name in VARIANTS else "standard")
        state = server.state()
    unsound = [result for result in report.results if result.outcome not in ("pass", "inapplicable")]
    assert [(result.id, result.reason or result.finding.summary) for result in unsound] == []
    assert (report.verdict, report.leftovers, state["on"], state["objects"]) == ("pass", [], [], 0)
