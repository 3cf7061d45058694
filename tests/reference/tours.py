"""Fixed walks through each server, wide enough that every variant changes some answer."""

import asyncio
import itertools
import re

from tests.reference.drivers import CREDENTIALS, PROXIES, Management, Rpc

RANDOM = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|[0-9a-f]{15,}")


async def transcript(contract, **options):
    """Every answer of the tour, with random values numbered by first appearance."""
    if contract == "alibaba":
        driver, stages = Rpc(**options), [keys, instances, token_corners]
    else:
        driver = Management(contract, **options)
        stages = [keys]
        if contract != "ietf":
            stages += [refusals, visibility, versions, deployment, controls, refusal_corners, write_corners]
            stages += [hard_moments, side_doors]
    for stage in stages:
        await stage(driver)
    numbers = {}
    text = "\n".join(map(str, driver.answers))
    return RANDOM.sub(lambda found: str(numbers.setdefault(found[0], len(numbers))), text)


async def keys(api):
    is_rpc = isinstance(api, Rpc)
    same = {"DBInstanceDescription" if is_rpc else "name": "k"}
    for key in ("k", "k", "k", "k", "K", "%", "'", "'", "x" * 63 + "a", "x" * 63 + "b", "y" * 65):
        await api.create(key, same)
    await api.create("k", same, who="peer")
    await api.create("m")
    for body in (same, same, None):
        await api.create("m", body)
    await asyncio.gather(api.create("race"), api.create("race"))
    await api.control("slow_writes", "on")
    await asyncio.gather(api.create("slow"), api.create("slow"))
    await api.control("slow_writes", "off")
    for state in ("on", "off"):
        await api.control("unavailable", state)
        await api.create("outage")
    await api.control("restart")
    await api.create("race")
    await api.count("k")


async def instances(rpc):
    instance = {"DBInstanceId": (await rpc.create("t", nonce="n")).id}
    await rpc.create("t", {"Tag.1.Value": "other"})
    await rpc.create("u", {"EngineVersion": "0"})
    await rpc.create("v", nonce="n")
    await rpc.create("w", age=3600)
    await rpc.create("x", altered={"StorageSize": "1"})
    await rpc.call("DeleteDBInstance", instance)
    await rpc.create("t")
    for _ in range(40):
        await rpc.count("t")
    await rpc.send("GET", "/", headers={"accept-encoding": "gzip"})


async def refusals(api):
    for body in (b"{", b"{", {"name": 7}, {"name": "n", "limits": {"rps": "many"}}):
        await api.create(f"bad {len(str(body))}", body)
    await api.call("POST", PROXIES, b"{", headers={"accept-language": "tr"})
    await api.call("POST", PROXIES, b"x", headers={"content-type": "text/plain"})
    for token in ("", api.token("owner")[:-1]):
        await api.call("GET", PROXIES, headers={"authorization": f"Bearer {token}"})
    await api.call("GET", "/projects/demo/environments", query={"limit": "x"})
    for _ in range(2):
        await api.call("GET", "/legacy/proxies/absent")
    for path in (PROXIES, CREDENTIALS):
        await api.create(None, {"name": "keyless"}, path)
        await api.create("route", path=path)
    await api.create("route", b'{ "name":"route" }')
    await api.create("route", query={"label": "x"})
    for rps in (1, 2):
        await api.create("nested", {"name": "nested", "limits": {"rps": rps}})
    for _ in range(2):
        await api.create("secret", path=CREDENTIALS)
    await api.count("secret", CREDENTIALS)
    await api.create("cut", hang_up="in_body")
    await api.create("cut")
    await api.create("lost", hang_up="before_answer")
    for item in (await api.call("GET", PROXIES, query={"name": "lost"})).json["items"]:
        await api.update(f"{PROXIES}/{item['id']}", "found")
    await api.create("lost")
    await api.call("DELETE", await api.made("gone"))
    await api.create("gone")
    await api.create("gone", {"name": "another"})


async def visibility(api):
    credential = await api.made("credential", CREDENTIALS)
    for who in ("owner", "outsider"):
        await api.call("GET", credential, who=who)
    path = await api.made("seen")
    for project in (PROXIES, "/projects/absent/proxies"):
        await api.create("seen", path=project, who="outsider")
        await api.call("GET", project, who="outsider", query={"name": "seen"})
    await api.update(path, "changed")
    for who, address in [("outsider", path), ("outsider", f"{PROXIES}/absent"), ("reader", path)]:
        for method, child in [
            ("GET", ""),
            ("HEAD", ""),
            ("PATCH", ""),
            ("GET", "/history"),
            ("GET", "/applied"),
        ]:
            await api.call(method, address + child, who=who)
        await api.call("PUT", address, b"{}", who=who)
        for version in (None, "*", '"old"'):
            await api.update(address, who, version, who=who)
        await api.call("POST", f"{address}/deploy", who=who)
        await api.call("DELETE", address, who=who)
    await api.call("GET", path)


async def versions(api):
    path = await api.made("versioned")
    version = (await api.call("GET", path, headers={"accept-encoding": "gzip"})).headers.get("etag")
    for note in "abc":
        await api.update(path, note, version)
    for note in "de":
        version = (await api.update(path, note)).headers.get("etag")
    await asyncio.gather(api.update(path, "f", version), api.update(path, "g", version))
    await api.call("GET", path)


async def deployment(api):
    path = await api.made("deployed")
    for environment in ("dev", "prod", "test"):
        await api.control("environment_down", "on", environment)
        await api.update(path, environment)
        await api.call("GET", path)
    for environment in ("dev", "prod", "test"):
        await api.control("environment_down", "off", environment)
    await api.call("POST", f"{path}/deploy")
    await api.control("environment_slow", "on", "dev")
    await asyncio.gather(api.update(path, "slow"), read_then_recover(api, path))
    await api.call("GET", path)


async def read_then_recover(api, path):
    await api.call("GET", path)
    await api.control("environment_slow", "off", "dev")


async def controls(api):
    for name, state in itertools.product(
        ("license_expired", "module_disabled", "api_disabled"), ("on", "off")
    ):
        path = await api.made(f"{name} {state}")
        await api.control(name, state)
        await api.create(name)
        await api.update(path, name)
        await api.call("DELETE", path)
    for hours in (0, 23, 2):
        await api.control("advance_clock", seconds=hours * 3600)
        await api.create("aged")
    for number in range(26):
        await api.create(f"many {number}", path=CREDENTIALS)
    await api.create("aged")


async def token_corners(rpc):
    instance = {"DBInstanceId": (await rpc.create("corner")).id, "ClientToken": "delete"}
    await rpc.create("corner", {"Added": "1"})
    await rpc.create("corner", {"ZoneId": "elsewhere"})
    for _ in range(2):
        await rpc.call("DeleteDBInstance", instance)


async def refusal_corners(api):
    path = await api.made("corner")
    for _ in range(2):
        await api.call("GET", f"{PROXIES}/absent")
    await api.call("PUT", path, b"{")
    await api.call("POST", f"{path}/deploy", headers={"authorization": "Bearer damaged"})
    await api.call("DELETE", path.replace("demo", "absent"))
    await api.call("GET", path.replace("demo", "other"), who="outsider")
    await api.create("corner", {"name": 7}, who="outsider")
    await api.create("corner", path=CREDENTIALS, who="reader")
    for name in ("license_expired", "module_disabled", "api_disabled"):
        await api.control(name, "on")
        await api.call("POST", f"{path}/deploy")
        await api.call("GET", PROXIES)
        await api.create(f"corner {name}", path=CREDENTIALS)
        await api.control(name, "off")
    for who in ("outsider", "owner"):
        await api.call("DELETE", path, who=who, headers={"if-match": '"old"'})


async def write_corners(api):
    await api.update(await api.made("renamed", CREDENTIALS), "changed")
    path = await api.made("shared")
    version = (await api.call("GET", path)).headers.get("etag")
    for who in ("peer", "owner"):
        await api.update(path, who, version, who=who)
    await api.control("slow_writes", "on")
    await asyncio.gather(api.create("busy"), api.create("busy", {"name": "other"}), api.create("busy"))
    await api.control("slow_writes", "off")
    for state in ("on", "off"):
        await api.control("unavailable", state)
        await api.create("shared")
    await api.control("environment_down", "on", "prod")
    for _ in range(2):
        await api.create("degraded")
    await api.call("POST", f"{path}/deploy")
    await api.control("environment_slow", "on", "dev")
    await asyncio.gather(api.update(path, "slow"), read_then_recover(api, path))
    await api.call("GET", path)
    await api.call("DELETE", path)
    await api.control("environment_down", "off", "prod")
    # Whatever the time of day, one of the two waits passes midnight.
    for key in ("morning", "evening"):
        await api.create(key, path=CREDENTIALS)
        await api.control("advance_clock", seconds=13 * 3600)
        await api.create(key, path=CREDENTIALS)


async def hard_moments(api):
    path = await api.made("hard", CREDENTIALS)
    await api.control("slow_writes", "on")
    cut = asyncio.create_task(api.create("cut"))
    await asyncio.sleep(0)
    await api.control("restart")
    await cut
    await api.control("slow_writes", "off")
    await api.create("cut")
    for state in ("on", "off"):
        await api.control("fail_after_commit", state)
        await api.call("POST", f"{path}/rotate", headers={"idempotency-key": "late"})
    await api.call("POST", f"{path}/rotate")


async def side_doors(api):
    await api.made("noted", CREDENTIALS)
    await api.call("GET", "/projects/demo/notifications", query={"name": "noted"})
    await api.create("referring", query={"upstream": "px-0"})
    await api.call("GET", "/edge/prod/demo/px-0")
