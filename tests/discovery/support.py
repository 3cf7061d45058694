"""Discovering the contract of a reference server."""

import re

import tomlkit

from conformance.discovery.discovering import discover
from conformance.options import Options
from conformance.spec import loading
from tests.support import Served


def choose(text, setting):
    """Uncomment an offer, and delete any line that it replaces."""
    assert f"# {setting} = " in text
    return re.sub(rf"(?m)^(?:{setting} = .*\n)?# (?={setting} = )", "", text)


def discovered(server, choice=None):
    """The same server, under a file whose contract was taken out and then discovered."""
    document = tomlkit.parse(server.target.read_text())
    del document["contract"]
    document["timeouts"] = {"settle": 3, "list": 1}
    for resource in document["resources"].values():
        resource.pop("areas", None)
    (bare := server.target.with_name("bare.toml")).write_text(tomlkit.dumps(document))
    found = discover(loading.read(bare), Options(ledger_dir=str(bare.parent)))
    assert found.text, found.problems
    (whole := bare.with_name("whole.toml")).write_text(choose(found.text, choice) if choice else found.text)
    return Served(whole)
