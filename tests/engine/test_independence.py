"""The engine serves any suite, so it names nothing that belongs to one."""

import ast
from pathlib import Path

import pytest

from conformance import engine
from conformance.spec.areas import AREAS
from conformance.spec.contract import BUILT_IN
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.suites.catalogue import catalogue

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    "path", sorted(Path(engine.__file__).parent.glob("*.py")), ids=lambda path: path.name
)
def test_no_requirement_area_command_control_or_vendor_is_named(path):
    texts = {node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)}
    assert texts.isdisjoint({*catalogue(), *AREAS, *CONTROL_KINDS, *BUILT_IN, "run", "check", "sweep"})
