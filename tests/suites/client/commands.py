"""Judging a command in this process."""

import os
import sys
from pathlib import Path

from conformance.options import Options
from conformance.spec import loading
from conformance.suites.catalogue import catalogue
from conformance.suites.client.harness import Invocation
from conformance.suites.client.suite import client_plan
from tests.support import carried_out

PIPELINES = Path(__file__).parents[3] / "fixtures" / "pipelines"
MODEL = (PIPELINES / "model.py").read_text()
# The model's functions, for a test to call as it likes.
TOOLS = MODEL.rpartition("set_note(create")[0]


def python(code):
    return [sys.executable, "-S", "-c", code]


def credentials(server):
    owner = server.document["callers"]["owner"]
    if key := owner.get("alibaba"):
        return {"CONFORMANCE_ACCESS_KEY_ID": key["id"], "CONFORMANCE_ACCESS_KEY_SECRET": key["secret"]}
    return {"CONFORMANCE_TOKEN": owner["bearer"]}


def judged(server, command, *only, change=None, env=None, seconds=30, stand_in=False, **options):
    source = loading.read(server.target)
    if change:
        change(source.document)
    invocation = Invocation(command, os.environ | credentials(server) | (env or {}), seconds, stand_in)
    chosen = Options(seed=1, ledger_dir=str(server.target.parent), only=list(only), **options)
    return carried_out(client_plan(source, invocation, chosen, catalogue()))


def result(report, name):
    return next(each for each in report.results if each.id == name)
