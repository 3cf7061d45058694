"""Speed and scale. Whole processes, side by side in one run, medians of three."""

import json
import re
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from conformance.report import page
from conformance.report.model import Report
from tests.benchmarks.harness import TOOLS, median, schemathesis, suite, timed
from tests.suites.gateway import mock
from tests.support import served

REPEATS = 3
FIXTURES = Path(__file__).parents[2] / "fixtures"
INCOMPLETE = (3,)


def row(measure, value, goal="", met=None):
    mark = "" if met is None else "met" if met else "NOT MET"
    print(f"{measure:44} {value:62} {goal:14} {mark}", flush=True)


def on_fresh_server(measure, *arguments, repeats=REPEATS):
    def once():
        with served(*arguments) as server:
            return measure(server)

    return median(once, repeats)


def against_schemathesis():
    theirs = on_fresh_server(schemathesis)
    ours = on_fresh_server(lambda server: suite("run", server.target))
    ratio = ours.seconds / theirs.seconds
    row(
        "standard verdict / schemathesis",
        f"{ours.seconds:.1f} s / {theirs.seconds:.1f} s = {ratio:.2f}",
        "<= 0.5",
        ratio <= 0.5,
    )
    deep = on_fresh_server(lambda server: suite("run", server.target, "--depth=deep"))
    rates = deep.requests / deep.seconds, theirs.requests / theirs.seconds
    ratio = rates[0] / rates[1]
    row(
        "deep requests a second / schemathesis",
        f"{rates[0]:.0f} / {rates[1]:.0f} = {ratio:.1f}",
        ">= 5",
        ratio >= 5,
    )
    ratio = deep.megabytes / ours.megabytes
    figures = f"{deep.megabytes:.0f} MB / {ours.megabytes:.0f} MB = {ratio:.2f}"
    row(
        "memory, deep / standard",
        f"{figures}, for {deep.requests / ours.requests:.1f} times the requests",
        "flat",
        ratio < 1.25,
    )


def latency():
    run = on_fresh_server(
        lambda server: suite("run", server.target, "--no-controls", exits=INCOMPLETE), "--latency=50"
    )
    ratio = run.seconds / (run.requests * 0.05)
    row(
        "50 ms latency: wall / serial",
        f"{run.seconds:.1f} s / {run.requests * 0.05:.0f} s = {ratio:.3f}",
        "<= 0.1",
        ratio <= 0.1,
    )


def interfaces():
    for depth, goal in (("quick", 2), ("standard", 6)):
        run = median(lambda depth=depth: suite("run", f"--depth={depth}"), REPEATS)
        figures = f"{run.seconds:.2f} s, {run.requests} requests = {run.seconds / goal:.2f} of the goal"
        row(f"run --depth {depth}, server included", figures, f"<= {goal} s", run.seconds <= goal)
    ways = {
        "pytest --conformance-target": lambda server: timed(
            TOOLS / "pytest", f"--conformance-target={server.target}"
        ),
        "run -n 2": lambda server: suite("run", server.target, "-n2"),
    }
    for name, way in ways.items():
        other = on_fresh_server(way)
        row(f"{name} / run", f"{other.seconds:.1f} s = {other.seconds / run.seconds:.2f}")
    for arguments in (["--help"], ["list"], ["explain", "idempotency.race"]):
        seconds = median(lambda arguments=arguments: suite(*arguments), 5).seconds
        row(arguments[0], f"{seconds:.2f} s = {seconds / 0.3:.2f} of the goal", "<= 0.3 s", seconds <= 0.3)


def with_resources(server, count):
    """Copies of the proxy, each with a constant of its own."""
    text = server.target.read_text()
    text = re.sub(r"(?m)^\w+\.resources = .*\n", "", text)
    proxy = re.search(r"\[resources\.proxy\].*?\n\n", text, re.DOTALL)[0]
    copies = (
        proxy.replace("resources.proxy", f"resources.r{n}").replace('label = "', f'label = "r{n}')
        for n in range(count)
    )
    server.target.write_text(
        re.sub(r"\[resources\.\w+\].*?\n\n", "", text, flags=re.DOTALL) + "\n" + "".join(copies)
    )
    return server.target


def resources():
    few, many = (
        on_fresh_server(lambda server, n=n: suite("run", with_resources(server, n)), repeats=1)
        for n in (10, 100)
    )
    ratio = many.seconds / few.seconds
    row(
        "100 resources / 10",
        f"{many.seconds:.0f} s / {few.seconds:.0f} s = {ratio:.1f}",
        "<= 11",
        ratio <= 11,
    )
    row(
        "100 resources, memory",
        f"{many.megabytes:.0f} MB = {many.megabytes / 300:.2f} of the goal",
        "< 300 MB",
        many.megabytes < 300,
    )


def fill(server, count):
    """Returns the creates a second."""

    def create(share):
        with httpx.Client(
            base_url=server.url, headers=server.headers(), trust_env=False, verify=False
        ) as client:
            for number in range(share):
                made = client.post(
                    "/projects/demo/proxies",
                    json={"name": f"old{number}"},
                    headers={"Idempotency-Key": uuid.uuid4().hex},
                )
                made.raise_for_status()

    started = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, [count // 4] * 4))
    return count / (time.perf_counter() - started)


def lists():
    def run(server, count):
        fill(server, count)
        return suite("run", server.target)

    for name, arguments in (("filtered", []), ("unfiltered", ["--variant=unfiltered_lists"])):
        short, long = (
            on_fresh_server(lambda server, n=n: run(server, n), *arguments, repeats=1) for n in (100, 10_000)
        )
        figures = f"{long.seconds:.1f} s / {short.seconds:.1f} s = {long.seconds / short.seconds:.1f}"
        details = f"{long.requests} requests, {long.megabytes:.0f} MB"
        row(f"{name} list of 10,000 / 100", f"{figures}; {details}", "< 300 MB", long.megabytes < 300)


def document(collections):
    item = {
        "type": "object",
        "required": ["name"],
        "properties": {"id": {"type": "string"}, "name": {"type": "string"}},
    }

    def content(schema):
        return {"description": "", "content": {"application/json": {"schema": schema}}}

    paths = {}
    for number in range(collections):
        paths[f"/things{number}"] = {
            "post": {"requestBody": content(item), "responses": {"201": content(item)}},
            "get": {"responses": {"200": content({"type": "array", "items": item})}},
        }
        paths[f"/things{number}/{{id}}"] = {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}],
            "get": {"responses": {"200": content(item)}},
            "delete": {"responses": {"204": {"description": ""}}},
        }
    return json.dumps({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths})


def compare(name, small, large):
    row(name, f"{large:.2f} s / {small:.2f} s = {large / small:.1f}")


def other_commands():
    def gateway(depth):
        with mock.running(mock.Gateway) as (url, port):
            return suite("gateway", f"--via={url}", f"--origin-port={port}", f"--depth={depth}").seconds

    compare("gateway, standard / quick", gateway("quick"), gateway("standard"))
    pipelines = (
        ["--contract=alibaba", "--", sys.executable, FIXTURES / "pipelines/signed.py"],
        ["--", sys.executable, FIXTURES / "pipelines/model.py"],
    )
    compare("client, three calls / one", *(suite("client", *arguments).seconds for arguments in pipelines))
    with tempfile.TemporaryDirectory() as directory, served("--fault=key_ignored_on_route") as server:
        failing = server.judge(depth="quick")
        seconds = {"init": [], "diff": [], "page": []}
        for size in (1, 100):
            path = Path(directory) / "input.json"
            path.write_text(document(5 * size))
            seconds["init"].append(
                suite("init", f"--openapi={path}", "--base-url=http://127.0.0.1:1").seconds
            )
            results = [
                each.model_copy(update={"subject": f"{each.subject}{n}"})
                for n in range(size)
                for each in failing.results
            ]
            path.write_text(failing.model_copy(update={"results": results}).model_dump_json())
            seconds["diff"].append(suite("diff", path, path).seconds)
            report, started = Report.model_validate_json(path.read_text()), time.perf_counter()
            page.render(report)
            seconds["page"].append(time.perf_counter() - started)
    compare("init, 2,000 operations / 20", *seconds["init"])
    compare("diff, 200 resources / 2", *seconds["diff"])
    compare("HTML page, 200 resources / 2", *seconds["page"])


def reference_server():
    with (
        tempfile.TemporaryDirectory() as directory,
        served() as memory,
        served(f"--db={directory}/state.db") as file,
    ):
        rates = fill(file, 4000), fill(memory, 4000)
    row(
        "reference creates a second, --db / memory",
        f"{rates[0]:.0f} / {rates[1]:.0f} = {rates[0] / rates[1]:.2f}",
    )


ROWS = (against_schemathesis, latency, interfaces, resources, lists, other_commands, reference_server)

if __name__ == "__main__":
    for measure in ROWS:
        if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measure()
