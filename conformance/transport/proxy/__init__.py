"""An HTTP/1.1 proxy in front of an upstream server. It sees every request and injects faults on cue.

    def decide(arrival: Arrival) -> Handling:
        seen.append(arrival)
        return Handling(drop=True) if arrival.exchange.method == "POST" else FORWARD

    with Proxy("http://127.0.0.1:8000", decide) as proxy:
        call(proxy.url)

The proxy keeps no record: `decide` keeps the arrivals that it wants. It is called once the request is
whole, and `arrival.exchange` gains its reply before any byte of that reply leaves.

    FORWARD                            pass the request on, and the reply back
    Handling(drop=True)                pass it on, then close the connection without replying
    Handling(stall=2)                  pass it on, then hold the reply back for 2 s or until the peer leaves
    Handling(answer=Reply(503, ...))   reply without passing it on; with `drop`, neither
    Handling(rewrite=function)         pass it on, and send function(reply) back
    Handling(headers={"host": ...})    pass it on with these request headers set (None removes one)
    Handling(target="/other?query")    pass it on to another path and query

The request target, the body and all end-to-end headers, `Host` among them, reach the upstream as they
came, so a signature still verifies; a path in the upstream's URL is put in front of the target. Nothing
is ever sent upstream twice. When the upstream fails, the peer's connection is closed as well, and
`exchange.error` says why.

`decide` and `rewrite` run on the proxy's own thread and must not block. `decide` may be a coroutine
function, and so await `asyncio.to_thread`. What either raises is raised again when the proxy closes.
"""

from conformance.transport.proxy.handling import FORWARD, Arrival, Handling, Reply
from conformance.transport.proxy.listener import Proxy

__all__ = ["FORWARD", "Arrival", "Handling", "Proxy", "Reply"]
