"""Checks, the slow suites, the benchmark, and the files that are generated."""

from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]
nox.options.reuse_venv = "yes"

THIRD_PARTY_LIBRARIES = (
    "alibabacloud-gpdb20160503==5.12.0",
    "alibabacloud-tea-openapi==0.4.8",
    "aliyun-python-sdk-core==2.16.1",
    "aliyun-python-sdk-gpdb==1.1.7",
    "botocore",
    "playwright",
)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, strict mypy and the direction of imports."""
    session.install("-e", ".[dev]")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests that need only Python."""
    session.install("-e", ".[test]")
    session.run("pytest", "-n", "3", *session.posargs)


@nox.session
def third_party(session: nox.Session) -> None:
    """Real servers, nginx, SDKs and Chromium. `-- --write` renews reports/."""
    session.install("-e", ".[test]", *THIRD_PARTY_LIBRARIES)
    writing = {"CONFORMANCE_WRITE_REPORTS": "1"} if "--write" in session.posargs else {}
    arguments = [argument for argument in session.posargs if argument != "--write"]
    session.run("pytest", "tests/third_party", *arguments, env=writing)


@nox.session
def oldest(session: nox.Session) -> None:
    """What rests on private interfaces, on the lowest versions that pyproject.toml allows."""
    lowest = ("pytest==8.4.0", "pytest-xdist==3.8.0", "schemathesis==4.32.0", "jmespath==1.0.0")
    session.install("-e", ".[test]", *lowest)
    folders = ("pytest_plugin", "openapi", "drafting", "suites/openapi", "spec")
    session.run("pytest", "-n", "2", *(f"tests/{folder}" for folder in folders), *session.posargs)


@nox.session
def faults(session: nox.Session) -> None:
    """Every planted fault, on 5 seeds."""
    session.install("-e", ".[test]")
    matrix = "tests/suites/api/test_fault_matrix.py::test_fault_is_caught"
    session.run("pytest", "-n", "2", matrix, *session.posargs, env={"CONFORMANCE_SEEDS": "5"})


@nox.session
def legal(session: nox.Session) -> None:
    """The correct servers and every legal variant, on 20 seeds, with more runs at once than there are
    cores.
    """
    session.install("-e", ".[test]")
    matrix = "tests/suites/api/test_fault_matrix.py::test_legal_server_passes"
    session.run("pytest", "-n", "3", matrix, *session.posargs, env={"CONFORMANCE_SEEDS": "20"})


@nox.session
def discovery(session: nox.Session) -> None:
    """`discover` and then `run`, on every legal server and planted fault."""
    session.install("-e", ".[test]")
    session.run("python", "-m", "tests.benchmarks.discovery", *session.posargs)


@nox.session
def noise(session: nox.Session) -> None:
    """The correct servers and every planted fault, behind a bad network."""
    session.install("-e", ".")
    session.run("python", "-m", "tests.benchmarks.noise", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Speed, as ratios from one run. Name rows after `--` to run only those."""
    session.install(".")
    session.run("python", "-m", "tests.benchmarks.speed", *session.posargs)


@nox.session
def peer_faults(session: nox.Session) -> None:
    """How many of the planted faults schemathesis and a quick run catch."""
    session.install("-e", ".")
    session.run("python", "-m", "tests.benchmarks.catches", *session.posargs)


@nox.session
def generate(session: nox.Session) -> None:
    """The requirement catalogue, the JSON Schemas and the cost table."""
    session.install("-e", ".")
    page = session.run("conformance", "list", "--markdown", silent=True)
    Path("docs/requirements.md").write_text(str(page), encoding="utf-8")
    session.run("python", "-m", "conformance.report.schemas", "docs/schemas")
    session.run("python", "-m", "tests.benchmarks.costs")
