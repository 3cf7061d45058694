"""What Hypothesis draws for a requirement. It is imported only once something is drawn."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conformance.driver.parameters import Shape

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

    from conformance.authoring.api import Api
    from conformance.spec.target import Values

# A text that must be longer repeats what was drawn.
LONGEST_DRAW = 200
# Hypothesis parses source code, which Python 3.11 cannot do in two threads at once.
HYPOTHESIS_LOCK = threading.Lock()


@dataclass(frozen=True)
class Draw:
    """A strategy that depends on the target's bounds. Equal draws share their examples."""

    def strategy(self, bounds: Values) -> SearchStrategy[Any]:
        raise NotImplementedError

    def bind(self, api: Api, drawn: Any) -> Any:
        """The argument for one execution."""
        return drawn


@dataclass(frozen=True)
class _Parameters(Draw):
    def strategy(self, bounds: Values) -> SearchStrategy[Any]:
        from hypothesis import strategies as st

        # Unlike st.text, this needs no table of Unicode, and shrinks towards the alphabet's first letter.
        shortest, longest = (
            min(size, LONGEST_DRAW) for size in (bounds.text.min_length, bounds.text.max_length)
        )
        text = st.lists(st.sampled_from(bounds.text.alphabet), min_size=shortest, max_size=longest).map(
            "".join
        )
        integer = st.integers(bounds.integer.min, bounds.integer.max)
        return st.builds(Shape, st.tuples(text, text, text), st.tuples(integer, integer, integer))

    def bind(self, api: Api, drawn: Any) -> Any:
        return api.parameters(drawn)


def parameters() -> Draw:
    """The values of a create, under a marker that is new in each execution."""
    return _Parameters()
