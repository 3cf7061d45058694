"""Restarting the target, and waiting until it serves again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.errors import NoEvidence

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.responses import Response

ACCEPTED_FOR_LATER = 202


def restart_target(api: Api) -> None:
    """Raises NoEvidence unless it restarted, and serves at every address."""
    fired, limits = api.trigger("restart"), api.target.timeouts
    # A lost response shows that the target went down only if it was the target that was asked.
    elsewhere = not fired.exchange.url.startswith(f"{api.run.driver.sender.base_url}/")
    unconfirmed = fired.exchange.status == ACCEPTED_FOR_LATER or (elsewhere and not fired.accepted)
    if unconfirmed and not api.driver.poll(lambda: _failure(api, 0), bool, limits.settle, longest_pause=0.02):
        raise NoEvidence(
            f"the restart was not confirmed, and the target was not seen to go down within {limits.settle:g}"
            " s; raise timeouts.settle, or use a command that ends when the restart has"
        )

    def first_failure() -> Response | None:
        return next(filter(None, (_failure(api, each) for each in (0, *api.capabilities.replicas))), None)

    if failed := api.driver.poll(first_failure, lambda failed: failed is None, limits.ready):
        raise NoEvidence(f"{limits.ready:g} s after the restart, a {failed.operation} still got {failed}")


def _failure(api: Api, replica: int) -> Response | None:
    """One failure may be the network's, so it takes two."""
    fresh, listing = api.parameters(), api.has("list")
    call = (api.calls.list(fresh) if listing else api.calls.read(api.absent(fresh))).at(replica)
    for _ in range(2):
        answer = api.owner.knock(call)
        if answer.ok or (not listing and api.driver.is_gone(answer)):
            return None
    return answer
