import json

import pytest

from conformance.options import Options
from conformance.spec import loading
from conformance.suites.standard import standard_plan
from tests.suites.openapi.shop import TARGET, shop, shop_document
from tests.support import carried_out


@pytest.fixture
def server():
    with shop() as running:
        yield running


@pytest.fixture
def judged(server, tmp_path):
    """Judges the shop's schema area, with lines added to its target file."""
    (tmp_path / "shop.json").write_text(json.dumps(shop_document()))

    def run(lines="", *, openapi="shop.json", target=TARGET, **options):
        path = tmp_path / "shop.toml"
        path.write_text(target.format(url=server.url).replace("shop.json", openapi) + lines)
        chosen = Options(seed=1, only=["schema"], ledger_dir=str(tmp_path), **options)
        return carried_out(standard_plan(loading.read(path), chosen))

    return run
