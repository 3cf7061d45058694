"""`discover` and then `run`, from a file without a contract, on every legal server and planted fault.

python -m tests.benchmarks.discovery [NAME...] prints a line for each that does not come out as it should.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

from conformance.reference.faults import FAULTS
from tests.discovery.support import discovered
from tests.suites.api.test_fault_matrix import LEGAL, impatient
from tests.support import having, served

# These show only against an earlier report.
BY_BASELINE = "errors.baseline"
# What a user who has read these servers' documents would uncomment.
CHOICES = {
    "mismatch_is_repeat": "idempotency.mismatch",
    "key_lives_with_object": "idempotency.lifetime",
    "alibaba_outage_is_500": "refusals.unavailable",
}


def passes(name):
    with served(*LEGAL[name]) as server:
        report = discovered(server, CHOICES.get(name)).judge(depth="quick", strict=True)
        unsound = [
            f"{each.id}: {each.reason or each.finding.summary}"
            for each in report.results
            if each.outcome not in ("pass", "inapplicable")
        ]
        return report.verdict == "pass" and not server.state()["objects"], [*unsound, *report.problems][:2]


def is_caught(name):
    fault = FAULTS[name]
    document = ["--openapi"] * fault.breaks.startswith("schema.")
    with served(f"--contract={fault.contract}", f"--fault={name}", *document) as server:
        found = discovered(server)
        for only in ([fault.breaks], []):
            if broken := having(found.judge(impatient, only=only), "fail", *["warn"] * bool(only)):
                return True, sorted(broken)
    return False, [fault.summary]


def outcome(name):
    try:
        return (passes if name in LEGAL else is_caught)(name)
    except Exception as error:
        return False, [repr(error)[:600]]


def main():
    names = sys.argv[1:] or [*LEGAL, *(name for name in FAULTS if FAULTS[name].breaks != BY_BASELINE)]
    right = {}
    with ProcessPoolExecutor(3) as pool:
        for name, (right[name], why) in zip(names, pool.map(outcome, names), strict=True):
            if not right[name]:
                print(f"{'accused' if name in LEGAL else 'missed'} {name}: {'; '.join(why)}", flush=True)
    for title, group in (("legal servers pass", LEGAL), ("faults are caught", FAULTS)):
        tried = [right[name] for name in names if name in group]
        print(f"{sum(tried)} of {len(tried)} {title}")


if __name__ == "__main__":
    main()
