"""How the end of a user's requirement is read: only its own verdict on the API is a violation."""

import asyncio

import pytest

import conformance
from conformance import examples, parameters, requirement
from tests.mocks import TARGET, notes


async def asserts_in_a_coroutine(api):
    raise AssertionError("no")


async def holds_in_a_coroutine(api):
    api.make(api.parameters())


def yields(api):
    yield
    raise AssertionError("no")


def fails_by_pytest(api):
    pytest.fail("no")


def misses_an_exception(api):
    with pytest.raises(KeyError):
        pass


def asserts_in_a_callback(api):
    def attempt():
        raise AssertionError("no")

    api.driver.poll(attempt, bool, 0)


def skips(api):
    pytest.skip("not today")


def exits(api):
    raise SystemExit(0)


def trips_an_assert_of_the_suite(api):
    scan = api.driver.scan
    api.driver.resource = api.resource.model_copy(update={"listing": None})
    scan(api.owner.actor, api.calls.list(api.parameters()).request)


def states_no_evidence(api):
    pass


async def asserts_in_a_task_group(api):
    async with asyncio.TaskGroup() as group:
        group.create_task(asserts_in_a_coroutine(api))


def misspells_a_refusal(api):
    api.owner.read(api.absent(api.parameters())).expect_refusal("key_mismach")


def judged(tmp_path, scenario, text=TARGET):
    own = requirement(f"house.{scenario.__name__}", weight=0)(scenario)
    with notes() as server:
        text = text.replace("${URL}", server.url).replace("${TOKEN}", server.variables["TOKEN"])
        report = conformance.run(
            server.write_target(tmp_path, text), requirements=[own], only="house", ledger_dir=tmp_path
        )
    assert server.notes == {}
    return report.results[0]


@pytest.mark.parametrize(
    ("scenario", "outcome", "reason"),
    [
        (asserts_in_a_coroutine, "fail", ""),
        (holds_in_a_coroutine, "pass", ""),
        (yields, "inconclusive", "never ran"),
        (fails_by_pytest, "fail", ""),
        (misses_an_exception, "fail", ""),
        (asserts_in_a_callback, "fail", ""),
        (skips, "inconclusive", "not today"),
        (exits, "inconclusive", "crashed: SystemExit(0) at test_endings.py:"),
        (asserts_in_a_task_group, "fail", ""),
        (misspells_a_refusal, "inconclusive", "is no refusal"),
        (trips_an_assert_of_the_suite, "inconclusive", "crashed: AssertionError"),
        (states_no_evidence, "pass", ""),
    ],
)
def test_ending(tmp_path, scenario, outcome, reason):
    result = judged(tmp_path, scenario)
    assert (result.outcome, reason in result.reason) == (outcome, True)


def test_requests_to_another_resource_are_counted(tmp_path):
    @examples(first=parameters())
    def visits_a_sibling(api, first):
        api.make(first)
        api.sibling("memo").make(api.another(first))

    memo = TARGET[TARGET.index("[resources.note]") :].replace("resources.note", "resources.memo")
    assert judged(tmp_path, visits_a_sibling, TARGET + memo).requests == 2


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: requirement(yields), "takes an id"),
        (lambda: requirement("house.any", needs=["READ"]), "must be a list such as"),
        (lambda: requirement("house.any", needs=conformance.needs.READ), "must be a list such as"),
        (lambda: examples(first=parameters), "call it"),
    ],
)
def test_a_misused_decorator_says_so(define, message):
    with pytest.raises(ValueError, match=message):
        define()
