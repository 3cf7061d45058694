"""Measure what one example of each requirement costs, for the estimates of `conformance check`."""

import json
from collections import defaultdict
from importlib import resources
from unittest import mock

from conformance.engine.attempts import Attempts
from conformance.options import DEPTHS
from tests.support import served


def measure(depth, *arguments):
    totals = defaultdict(lambda: [0, 0, 0])
    run = Attempts.run

    def counted(attempts, workload, *rest, **named):
        sent, caps = attempts._run.driver.sender.weather, attempts._run.inventory.caps
        before = sent.requests, caps.made
        attempt = run(attempts, workload, *rest, **named)
        # Any of them may lead the workload, depending on what is selected.
        for task in workload.tasks:
            total = totals[task.requirement.id]
            total[:] = (
                total[0] + 1,
                total[1] + sent.requests - before[0],
                total[2] + caps.made - before[1],
            )
        return attempt

    with served(*arguments) as server, mock.patch.object(Attempts, "run", counted):
        assert server.judge(depth=depth, concurrency=1).verdict == "pass"
    return {
        name: [round(requests / examples, 1), round(objects / examples, 1)]
        for name, (examples, requests, objects) in totals.items()
    }


if __name__ == "__main__":
    costs = defaultdict(dict)
    for depth in DEPTHS:
        for name, cost in (measure(depth, "--contract=alibaba") | measure(depth, "--openapi")).items():
            costs[name][depth] = cost
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(cost)}" for name, cost in sorted(costs.items()))
    (resources.files("conformance.suites.api") / "costs.json").write_text(f"{{\n{lines}\n}}\n")
