"""Each variant must really change the server, and must not crash it.

The fault matrix shows as much of the faults.
"""

import asyncio
from functools import cache

import pytest

from conformance.reference.faults import FAULTS
from conformance.reference.variants import VARIANTS
from tests.reference.drivers import Management
from tests.reference.tours import transcript

# A tour would take seconds with these, and they change when an answer comes, not what it is.
ONLY_SLOWER = {"slow_answers", "alibaba_slow_answers", "writes_take_time"}
ONLY_PROMISES = {"fresh_reads_promised", "owner_logs_in"}


@cache
def correct(contract):
    return asyncio.run(transcript(contract))


@pytest.mark.parametrize("contract", ["apinizer", "alibaba", "ietf"])
def test_the_correct_server_repeats_its_tour(contract):
    assert asyncio.run(transcript(contract)) == correct(contract)


@pytest.mark.parametrize("name", [name for name in VARIANTS if name not in ONLY_SLOWER | ONLY_PROMISES])
def test_a_variant_changes_some_answer(name, caplog):
    variant = VARIANTS[name]
    assert asyncio.run(transcript(variant.contract, variants=[name])) != correct(variant.contract)
    assert not caplog.records


def test_every_replacement_has_a_summary():
    assert all(each.summary for each in (*FAULTS.values(), *VARIANTS.values()))


async def test_replacements_of_one_part_apply_together():
    api = Management(
        faults=["key_case_folded", "repeat_replayed"], variants=["slow_answers", "writes_take_time"]
    )
    assert (await api.create("k")).id == (await api.create("K", {"name": "k"})).id
