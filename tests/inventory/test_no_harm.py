"""Whatever befalls a run and its sweeps, a colleague's objects are spared, and what stays is named."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from conformance.driver.violations import Violation
from conformance.engine.presenting import Presenter
from conformance.errors import NoEvidence
from conformance.options import Options
from conformance.spec.operations import Parts
from conformance.suites.standard import standard_plan
from tests.inventory.world import PRIVATE, RUN, Traits, World
from tests.support import carried_out

pytestmark = pytest.mark.unit


class Script:
    """One example, whose steps go on from the last create whatever came of it."""

    def __init__(self, world, steps):
        self.world, self.steps = world, steps

    def __call__(self, api):
        self.api, self.thing = api, None
        for step in ["create", *self.steps]:
            with suppress(NoEvidence, Violation):
                getattr(self, step)()

    def _start(self, replacing=None, key=True):
        self.parameters = self.api.parameters()
        self.call = self.api.calls.create(
            self.parameters, self.api.new_key() if key else None, replacing=replacing
        )

    def _own(self):
        if self.thing is None:
            raise NoEvidence("nothing has been made")
        self.world.marker = self.thing.marker
        return self.thing

    def create(self):
        self._start()
        self.repeat()

    def create_without_key(self):
        self._start(key=False)
        self.repeat()

    def create_without_marker(self):
        self._start(Parts(json={"name": 7, "text": "x"}))
        self.world.untraceable.add(self.parameters.marker)
        self.repeat()

    def create_with_marker_elsewhere(self):
        self._start(Parts(json={"name": 8, "label": "{marker}"}))
        self.world.untraceable.add(self.parameters.marker)
        self.repeat()

    def abandon_create(self):
        self._start()
        self.world.unanswered.add(self.parameters.marker)
        self.api.owner.lose(self.call)

    def die_in_create(self):
        if self.world.random.random() < 0.4:
            self.world.kill_in = 1
        self.create()

    def repeat(self):
        self.world.marker = self.parameters.marker
        self.thing = self.api.thing(self.api.owner.send(self.call).require_success(), self.parameters)

    def count(self):
        if self.api.has("list"):
            self.thing = self.api.find(self.parameters)

    def read(self):
        self.api.owner.read(self._own())

    def update(self):
        self.api.owner.update(self._own(), self.api.edit(self.thing))

    def update_absent(self):
        thing = self.api.absent(self.parameters)
        self.world.marker = thing.marker
        self.world.untraceable.add(thing.marker)
        self.api.owner.update(thing, self.api.edit(thing))

    def delete(self):
        self.api.owner.delete(self._own())

    def abandon_delete(self):
        self.api.owner.lose(self.api.calls.delete(self._own()))


STEPS = [name for name in vars(Script) if not name.startswith("_")]
LISTS = st.sampled_from(["filtered", "whole", None])
TRAITS = st.builds(Traits, st.booleans(), st.booleans(), st.booleans(), LISTS, st.booleans())


def stir(world):
    traits = world.traits
    world.fault_rate, world.colleague_rate = world.random.choice([0, 0.15, 0.3]), 0.4
    # Where nothing can be read back and a create shows nothing, no client can tell whose id it got.
    world.match_rate = 0.15 * bool(traits.echoes or traits.read or traits.list) * (not traits.named)


def assert_harmless(world, lines):
    assert world.harm == []
    assert not [line for line in lines or () if PRIVATE in line]
    for driver, record in world.records:
        assert PRIVATE not in Presenter(driver).archived([record])[0].model_dump_json()
    world.records.clear()


def assert_named(world, lines):
    # An invalid create that a kill cut off is taken as refused, until the API has been seen to accept one.
    excused = world.cut_off
    assert set(world.ours.values()) - excused <= markers_in(lines)


def markers_in(lines):
    return set(re.findall(r"cf[0-9a-z]{13}", " ".join(lines)))


def assert_only_what_may_stay_is_named(world, lines):
    traits = world.traits
    if traits.read or traits.list:
        unseen = set() if traits.list or traits.named else world.unanswered
        # Until the first object has been seen, nothing says that this API keeps a marker.
        assert markers_in(lines) <= world.untraceable | unseen | set(world.markers[:1])
        assert set(world.ours.values()) <= world.untraceable | unseen


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=120,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
@given(TRAITS, st.integers(0, 2**32))
def test_lost_answers_reused_ids_a_colleague_kills_and_sweeps(traits, seed):
    live_through(traits, seed)


def live_through(traits, seed):
    with (
        tempfile.TemporaryDirectory() as directory,
        World(Path(directory), traits, seed).connected() as world,
    ):
        chance = world.random
        scripts = [Script(world, chance.choices(STEPS, k=chance.randrange(8))) for _ in range(3)]
        world.add_theirs()
        world.kill_in = chance.choice([None, chance.randrange(120)])
        left = world.run(*scripts, prepared=lambda: stir(world))
        if world.inventory.takes_markerless("note"):
            world.cut_off.clear()
        assert_harmless(world, left)
        if left is not None:
            assert_named(world, left)
            if not world.fault_rate:
                assert_only_what_may_stay_is_named(world, left)

        if chance.random() < 0.3:
            world.reset()
        if chance.random() < 0.3:
            left = world.sweep(RUN)
            assert_harmless(world, left)
            # Without a ledger, only a list can find anything, and only by its marker.
            assert left or set(world.ours.values()) <= world.untraceable
            world.untraceable |= world.unanswered

        world.kill_in = chance.choice([None, chance.randrange(20)])
        left = world.sweep()
        assert_harmless(world, left)
        if left is not None:
            assert_named(world, left)

        world.fault_rate = 0
        left = world.sweep()
        assert_harmless(world, left)
        assert_named(world, left)
        assert_only_what_may_stay_is_named(world, left)


@pytest.mark.parametrize(
    ("seed", "traits"),
    list(enumerate([Traits(), Traits(echoes=False, list=None), Traits(named=True, list="whole")])),
)
def test_whole_runs_among_the_same_troubles(tmp_path, seed, traits):
    class Stirred(World):
        def serve(self, exchange):
            # The preflight ends with the first delete.
            if exchange.method == "DELETE":
                self.fault_rate, self.colleague_rate = 0.05, 0.3
            return super().serve(exchange)

    with Stirred(tmp_path, traits, seed).connected() as world:
        world.marker = "unknown"
        options = Options(seed=seed, depth="quick", concurrency=1, ledger_dir=str(tmp_path))
        report = carried_out(standard_plan(world.source, options))
    assert len(world.sent) > 30
    assert_harmless(world, report.leftovers)
    assert_named(world, report.leftovers)
    assert PRIVATE not in report.model_dump_json()
