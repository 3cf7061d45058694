import threading
from concurrent.futures import ThreadPoolExecutor

from conformance.history.messages import Exchange
from conformance.transport.connection import MAX_IDLE, Http11
from tests.mocks import Notes, notes


def test_a_burst_leaves_few_idle_connections_open():
    surplus = 10
    together, ended = threading.Barrier(MAX_IDLE + surplus), threading.Semaphore(0)

    class Handler(Notes):
        def intercept(self):
            together.wait(60)

        def finish(self):
            super().finish()
            ended.release()

    transport = Http11(None, None, 60)
    with notes(Handler) as server, ThreadPoolExecutor(together.parties) as pool:
        sent = [Exchange("GET", server.url, request_headers={"host": "a"}) for _ in range(together.parties)]
        list(pool.map(lambda exchange: transport.perform(exchange, 60, None), sent))
        closed = all(ended.acquire(timeout=30) for _ in range(surplus))
        transport.close()
    assert ({each.status for each in sent}, closed) == ({401}, True)
