"""Dealing the items to xdist's workers so that controls run alone."""

from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

from conformance.pytest_plugin.items import ALONE_PREFIX, PREFIX


def share_of(position: int, shares: int) -> int:
    """Known to both sides, so that a worker can start on all its tasks before they are sent."""
    # Shifted at each turn, or one worker could get the largest resource throughout.
    return (position + position // shares) % shares


class Scheduler(LoadScheduling):  # type: ignore[misc]
    """Deals the rest at once. One worker stays, and gets the controls when the others have gone."""

    def __init__(self, config: pytest.Config, log: Any, shares: int) -> None:
        super().__init__(config, log)
        self._shares = shares

    def held_by(self, node: Any) -> list[str]:
        return [self.collection[index] for index in self.node2pending.get(node, ())]

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            self.collection: list[str] = next(iter(self.node2collection.values()))
            self._deal()
        self._advance()

    def _deal(self) -> None:
        nodes = sorted(self.nodes, key=lambda node: node.conformance_share)
        hands: list[list[int]] = [[] for _ in nodes]
        files: dict[str, int] = {}
        ours = 0
        for index, nodeid in enumerate(self.collection):
            if nodeid.startswith(ALONE_PREFIX):
                self.pending.append(index)
            elif nodeid.startswith(PREFIX):
                hands[share_of(ours, self._shares) % len(nodes)].append(index)
                ours += 1
            else:
                # The user's own tests stay together by file, which suits any fixture scope.
                hands[files.setdefault(nodeid.partition("::")[0], len(files) % len(nodes))].append(index)
        for node, hand in zip(nodes, hands, strict=True):
            self._send(node, hand)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        self._advance()

    def remove_node(self, node: Any) -> str | None:
        crashed: str | None = super().remove_node(node)
        self._advance()
        return crashed

    def _advance(self) -> None:
        if self.collection is None:
            return
        ready = [node for node in self.nodes if not node.shutting_down and node in self.node2collection]
        if not ready:
            return
        staying, *others = sorted(ready, key=lambda node: node.conformance_share)
        for node in others:
            node.shutdown()
        alone = len(self.nodes) == 1
        due = [
            index
            for index in sorted(self.pending)
            if alone or not self.collection[index].startswith(ALONE_PREFIX)
        ]
        self.pending[:] = sorted(set(self.pending) - set(due))
        self._send(staying, due)
        if not self.pending:
            staying.shutdown()

    def _send(self, node: Any, indexes: list[int]) -> None:
        if indexes:
            self.node2pending[node] += indexes
            node.send_runtest_some(indexes)
