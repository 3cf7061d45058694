"""All that reaches into pytest-xdist, which has no public way to deal items or to talk to a worker."""

from collections.abc import Callable
from typing import Any, Protocol

import pytest
from xdist.scheduler import LoadScheduling

from conformance.pytest_plugin.items import ALONE_PREFIX, PREFIX


def open_channel(node: Any, hear: Callable[[str], None]) -> Any:
    """An execnet channel, whose other end reaches the worker through `workerinput`."""
    channel = node.gateway.newchannel()
    channel.setcallback(hear)
    return channel


class Dealer(Protocol):
    def deal(self, nodes: list[Any], nodeids: list[str]) -> dict[str, Any]: ...

    def brief(self, node: Any, tasks: list[str]) -> None: ...


class Scheduler(LoadScheduling):  # type: ignore[misc]
    """Deals the rest at once. The first worker stays, and gets the controls when the others have gone."""

    def __init__(self, config: pytest.Config, log: Any, dealer: Dealer) -> None:
        super().__init__(config, log)
        self._dealer = dealer

    def held_by(self, node: Any) -> list[str]:
        return [self.collection[index] for index in self.node2pending.get(node, ())]

    def schedule(self) -> None:
        if self.collection is None:
            if not self._check_nodes_have_same_collection():
                return
            collection = next(iter(self.node2collection.values()))
            hands = self._dealer.deal(self.nodes, collection)
            self.collection: list[str] = collection
            self._deal(hands)
        self._advance()

    def _deal(self, ours: dict[str, Any]) -> None:
        hands: dict[Any, list[int]] = {node: [] for node in self.nodes}
        files: dict[str, Any] = {}
        for index, nodeid in enumerate(self.collection):
            if not nodeid.startswith(PREFIX):
                # The user's own tests stay together by file, which suits any fixture scope.
                hands[
                    files.setdefault(nodeid.partition("::")[0], self.nodes[len(files) % len(hands)])
                ].append(index)
            elif nodeid in ours:
                (self.pending if nodeid.startswith(ALONE_PREFIX) else hands[ours[nodeid]]).append(index)
        for node, hand in hands.items():
            self._send(node, hand)

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        self._advance()

    def remove_node(self, node: Any) -> str | None:
        crashed: str | None = super().remove_node(node)
        self._advance()
        return crashed

    def _advance(self) -> None:
        ready = [node for node in self.nodes if not node.shutting_down and node in self.node2collection]
        if self.collection is None or not ready:
            return
        staying, *others = ready
        for node in others:
            node.shutdown()
        alone = len(self.nodes) == 1
        due = [
            index
            for index in sorted(self.pending)
            if alone or not self.collection[index].startswith(ALONE_PREFIX)
        ]
        self.pending[:] = sorted(set(self.pending) - set(due))
        self._dealer.brief(staying, [])
        self._send(staying, due)
        if not self.pending:
            staying.shutdown()

    def _send(self, node: Any, indexes: list[int]) -> None:
        if indexes:
            self.node2pending[node] += indexes
            node.send_runtest_some(indexes)
