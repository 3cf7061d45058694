"""Writing values into a draft."""

import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from conformance.drafting import toml

pytestmark = pytest.mark.unit

VALUES = st.recursive(
    st.text() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES)
@example({"a.b\x1b": ["\x1b \\e \\\x1b \x7f \x85 \u2028 \u202e", {"": {}}], "x\n": "'''\"\"\"\n[setup]"})
def test_a_value_is_one_printable_line_that_reads_back_as_itself(value):
    line = toml.line("name", value, "a remark\n[setup]")
    assert line.isprintable()
    assert tomllib.loads(line) == {"name": value}
