"""masking: the time that a refusal takes does not tell a hidden object from an absent one."""

from __future__ import annotations

import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import READ_BACK, answered, working
from conformance.authoring.needs import OUTSIDER, READ
from conformance.authoring.requirements import HARDENING, examples, requirement
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import Disturbed

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters

# Less than this is lost in the jitter of most networks, and is what one more look-up in a store costs.
LEAST_SECONDS = 0.002
FALSE_ALARM = 1e-6
FIRST_LOOK = 10
# The numbers of pairs at which the test is made. Each has an equal share of FALSE_ALARM, in each direction.
LOOKS = (28, 56, 112, 224)
MAX_SECONDS = 30
MAX_UNUSABLE = 20


def chance_of(differences: Sequence[float]) -> float:
    """Of differences as far beyond the least that matters, if the true one is within it."""
    from scipy.stats import wilcoxon  # It takes a second to load, and most runs never need it.

    sign = 1 if statistics.median(differences) > 0 else -1
    beyond = [sign * each - LEAST_SECONDS for each in differences]
    return float(wilcoxon(beyond, alternative="greater").pvalue) * 2 * len(LOOKS)


def compare(pair: Callable[[], float], in_time: Callable[[], bool]) -> tuple[list[float], bool]:
    """Take differences until it is clear whether they matter, and say whether they do."""
    differences = [pair() for _ in range(FIRST_LOOK)]
    if max(sum(sign * each >= LEAST_SECONDS for each in differences) for sign in (1, -1)) <= 2:
        return differences, False
    for size in LOOKS:
        differences += [pair() for _ in range(size - len(differences))]
        if abs(statistics.median(differences)) < LEAST_SECONDS:
            break
        if chance_of(differences) <= FALSE_ALARM:
            return differences, True
        if not in_time():
            break
    return differences, False


@requirement(
    "masking.timing",
    evidence=[READ_BACK, answered("outsider", 2), working("outsider")],
    basis=HARDENING,
    needs=[OUTSIDER, READ],
    builds_on=["masking.read"],
    weight=0,
    alone=True,
)
@examples(first=parameters())
def timing(api: Api, first: Parameters) -> None:
    """Refusing a hidden object takes as long as refusing an absent one, to within 2 ms.

    The outsider reads the two in pairs, in random order. It stops after 10 pairs if there is nothing to see,
    and otherwise makes Wilcoxon's signed-rank test on up to 224. A difference must show on two objects. The
    chance of a false alarm is below one in a million.

    Evidence: the owner read the object, the outsider was answered about both, and its credentials worked
    before and after.
    """
    differences, differs = _measure(api, first)
    # Two ids can differ in speed for where they are stored, as on two shards.
    if differs:
        again, differs = _measure(api, api.another(first))
        differs &= statistics.median(again) * statistics.median(differences) > 0
    gap = 1000 * statistics.median(differences)
    if differs:
        raise Violation(
            f"the outsider's read takes {abs(gap):.1f} ms {'longer' if gap > 0 else 'less'} if the object is"
            f" hidden than if it is absent, as the median of {len(differences)} pairs and again on a second"
            " object; the chance of a false alarm is below one in a million",
            api.scope.history.evidence()[-2:],
        )
    api.scope.notes.append(f"over {len(differences)} pairs the median difference was {gap:.1f} ms")


def _measure(api: Api, first: Parameters) -> tuple[list[float], bool]:
    thing, history = api.make(first), api.scope.history
    api.owner.read(thing).require_success()
    # One absent id throughout, so that a cache serves both alike.
    calls = [api.calls.read(thing), api.calls.read(api.absent(first))]
    ends, unusable, mark = time.monotonic() + MAX_SECONDS, 0, history.mark()

    def pair() -> float:
        nonlocal mark, unusable
        while unusable < MAX_UNUSABLE + len(history) // 10:
            history.set_aside(mark)
            mark, order = history.mark(), random.SystemRandom().sample([0, 1], 2)
            answers = {at: api.outsider.glance(calls[at]) for at in order}
            if any(each.in_doubt for each in answers.values()):
                unusable += 1
                continue
            if answers[0].status != answers[1].status:
                raise NothingToJudge("the answers themselves differ")
            hidden, absent = (
                (answers[at].exchange.answered or 0) - answers[at].exchange.sent for at in (0, 1)
            )
            return hidden - absent
        raise Disturbed("too many of the timed reads got no clear answer")

    pair()  # The first of each may open a connection, or fill a cache.
    return compare(pair, lambda: time.monotonic() < ends)
