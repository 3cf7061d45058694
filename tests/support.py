"""Starting the reference server and the command, for tests."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from conformance.cli.common import reference_server
from conformance.engine.conductor import Conductor
from conformance.engine.plan import Plan
from conformance.options import Options
from conformance.spec import loading
from conformance.suites.standard import standard_plan

COMMAND = [sys.executable, "-m", "conformance"]


@dataclass
class Served:
    target: Path

    @property
    def document(self):
        return tomllib.loads(self.target.read_text())

    @property
    def url(self):
        return self.document["base_url"]

    def headers(self, caller="owner"):
        return {"Authorization": f"Bearer {self.document['callers'][caller]['bearer']}"}

    def state(self):
        """The controls that are on, and the number of objects."""
        headers = self.document["controls"]["restart"]["headers"]
        return httpx.get(f"{self.url}/controls", headers=headers, trust_env=False, verify=False).json()

    def judge(self, change=None, **options):
        """A run in this process. `change` edits the parsed target file first."""
        source = loading.read(self.target)
        if change:
            change(source.document)
        return carried_out(
            standard_plan(source, Options(**{"seed": 1, "ledger_dir": str(self.target.parent)} | options))
        )


def carried_out(plan):
    """The report of a run in this process, which writes no report files."""
    quiet = Plan(plan.source, replace(plan.options, report_dir=None), plan.suites, plan.catalogue)
    quiet.check_names()
    return Conductor(quiet).carry_out()


@contextmanager
def served(*arguments):
    with reference_server(arguments) as ready:
        yield Served(ready())


def conformance(*arguments, cwd, env=None):
    """The command, with its ledgers kept under `cwd`."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=environment(cwd, env),
        capture_output=True,
        text=True,
        timeout=600,
    )


def run_pytest(cwd, *arguments, env=None):
    command = [sys.executable, "-m", "pytest", "-p", "no:schemathesis", *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=environment(cwd, env), capture_output=True, text=True, timeout=600
    )


def environment(cwd, extra=None):
    return os.environ | {"XDG_STATE_HOME": str(Path(cwd) / "state")} | (extra or {})


def as_under_a_terminal():
    """For `preexec_fn`. Under nohup or in a background job, a child would inherit these as ignored."""
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def saved_report(cwd):
    return json.loads((Path(cwd) / "reports/runs/latest/report.json").read_text(encoding="utf-8"))


def outcomes(report):
    results = (
        report["results"] if isinstance(report, dict) else [result.model_dump() for result in report.results]
    )
    return {(result["id"], result["subject"]): result["outcome"] for result in results}


def having(report, *wanted):
    """The ids that have one of these outcomes on any subject."""
    return {name for (name, _), outcome in outcomes(report).items() if outcome in wanted}
