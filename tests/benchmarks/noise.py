"""Verdicts behind a bad network: python -m tests.benchmarks.noise [--proxy PROGRAM] [PART...]

Every disturbance of tests/noise.py is in play, and controls are not spared. It exits 1 if a goal is missed.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from conformance.reference.faults import FAULTS
from conformance.suites.catalogue import catalogue
from tests import noise
from tests.support import having, served

CONTRACTS = ("apinizer", "ietf", "alibaba")
# Runs wait out Retry-After for much of their time.
AT_ONCE = 4


def behind(program, rate, seed, *serving, change=None, **options):
    """The report, and what is left on the server."""
    with served(*serving) as server, noise.noisy(server.url, f"--rate={rate}", program=program) as address:

        def redirect(document):
            document["base_url"] = address
            if change:
                change(document)

        report = server.judge(redirect, seed=seed, **options)
        state = server.state()
    return report, len(state["on"]) + state["objects"]


def correct(program, rate, contract, seed):
    report, left = behind(program, rate, seed, f"--contract={contract}")
    for result in report.results:
        if result.outcome not in ("pass", "inapplicable"):
            print(f"  seed {seed}: {result.outcome} {result.name}: {result.reason or result.finding.summary}")
    for line in (*report.problems, *report.leftovers):
        print(f"  seed {seed}: {line}")
    return report.verdict, left, report.run.seconds, bool(having(report, "warn"))


def is_caught(program, name):
    fault = FAULTS[name]
    serving = [
        f"--contract={fault.contract}",
        f"--fault={name}",
        *["--openapi"] * fault.breaks.startswith("schema."),
    ]
    report, left = behind(
        program,
        0.01,
        1,
        *serving,
        change=lambda file: file.update(timeouts={"settle": 1.5, "list": 0.5}),
        only=[fault.breaks],
    )
    caught = fault.breaks in having(report, "fail" if catalogue()[fault.breaks].level == "must" else "warn")
    if left or not caught:
        print(f"  {name}: {report.verdict}, {left} left; {[each.reason for each in report.results]}")
    return caught and not left


def verdicts(pool, program, rate, runs, contract="apinizer"):
    results = list(pool.map(partial(correct, program, rate, contract), range(1, runs + 1)))
    counts, left, seconds, warned = zip(*results, strict=True)
    print(
        f"{contract} at {rate:.0%}: {dict(Counter(counts))}, {sum(warned)} with a warning, {sum(left)} left,"
        f" {sum(seconds) / runs:.0f} s a run"
    )
    return Counter(counts), sum(left)


def light(pool, program):
    counts, left = verdicts(pool, program, 0.01, 50)
    return counts["pass"] >= 49 and not (counts["fail"] or left)


def heavy(pool, program):
    return not verdicts(pool, program, 0.05, 12)[0]["fail"]


def contracts(pool, program):
    runs = [verdicts(pool, program, rate, 15, name) for name in CONTRACTS[1:] for rate in (0.01, 0.05)]
    return not any(counts["fail"] for counts, _ in runs)


def faults(pool, program):
    names = [name for name, fault in FAULTS.items() if fault.breaks != "errors.baseline"]
    caught = sum(pool.map(partial(is_caught, program), names))
    print(f"planted faults at 1%: {caught} of {len(names)} caught, with nothing left")
    return caught == len(names)


def main():
    parts = {part.__name__: part for part in (light, heavy, contracts, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--proxy", help="another program that takes the same arguments")
    options = parser.parse_args()
    program = (sys.executable, options.proxy or noise.__file__)
    sys.stdout.reconfigure(line_buffering=True)
    with ProcessPoolExecutor(AT_ONCE) as pool:
        met = [parts[name](pool, program) for name in options.parts or parts]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
