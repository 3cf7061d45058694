"""Each fault and variant must really change the server, and must not crash it."""

import asyncio
from functools import cache

import pytest

from conformance.reference.faults import FAULTS
from conformance.reference.variants import VARIANTS
from tests.reference.drivers import Management
from tests.reference.tours import transcript

# A tour would take seconds with these, and they change when an answer comes, not what it is.
ONLY_SLOWER = {"slow_answers", "alibaba_slow_answers", "writes_take_time"}
ONLY_PROMISES = {"fresh_reads_promised"}


@cache
def correct(contract):
    return asyncio.run(transcript(contract))


@pytest.mark.parametrize("contract", ["apinizer", "alibaba", "ietf"])
def test_the_correct_server_repeats_its_tour(contract):
    assert asyncio.run(transcript(contract)) == correct(contract)


@pytest.mark.parametrize(
    "name", [*FAULTS, *(name for name in VARIANTS if name not in ONLY_SLOWER | ONLY_PROMISES)]
)
def test_a_replacement_changes_some_answer(name, caplog):
    replacement = FAULTS.get(name) or VARIANTS[name]
    chosen = {"faults" if name in FAULTS else "variants": [name]}
    assert asyncio.run(transcript(replacement.contract, **chosen)) != correct(replacement.contract)
    assert not caplog.records
    assert replacement.summary


async def test_replacements_of_one_part_apply_together():
    api = Management(
        faults=["key_case_folded", "repeat_replayed"], variants=["slow_answers", "writes_take_time"]
    )
    assert (await api.create("k")).id == (await api.create("K", {"name": "k"})).id
