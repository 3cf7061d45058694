import json
import tomllib
from pathlib import Path

import jsonschema_rs
import pytest
from click.testing import CliRunner

from conformance.report import schemas
from conformance.report.files import render_json
from tests.report.samples import mixed

pytestmark = pytest.mark.unit

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "docs" / "schemas"
TARGET = """
base_url = "${ACME_URL}"
contract = "apinizer"
callers.owner = { bearer = "${OWNER_TOKEN}" }
callers.peer = { basic = ["ana", "${ANA_PASSWORD}"] }
parents.project = "demo"
skip."access.module" = "the licence covers every module"
waivers = [{ id = "versions.race", reason = "ACME-12", expires = 2027-03-01 }]

[resources.proxy]
create = { request = "POST /projects/{project}/proxies", json = { name = "{marker}" } }
id = "body.id"
read = "GET /projects/{project}/proxies/{id}"
list = { request = "GET /projects/{project}/proxies", items = "body.items" }

[controls]
license_expired.on = { request = "PUT /admin/license", json = { valid = false } }
license_expired.off = { command = ["./license.sh", "restore"] }
"""
OWN_CONTRACT = (
    """contract = { extends = "ietf", refusals.stale_version = { status = [409, 412], key = "x" } }"""
)


def complaints(name, document):
    validator = jsonschema_rs.validator_for(json.loads((PUBLISHED / f"{name}.schema.json").read_bytes()))
    return [(error.instance_path, error.message) for error in validator.iter_errors(document)]


def as_json(toml):
    return json.loads(json.dumps(tomllib.loads(toml), default=str))


@pytest.mark.parametrize("name", schemas.MODELS)
def test_the_published_schema_is_current(name, tmp_path):
    CliRunner().invoke(schemas.main, [str(tmp_path)], catch_exceptions=False)
    current = json.loads((tmp_path / name).read_bytes()) == json.loads((PUBLISHED / name).read_bytes())
    assert current, "run: python -m conformance.report.schemas docs/schemas"


def test_reports():
    document = json.loads(render_json(mixed()))
    assert complaints("report", document) == []
    assert complaints("report", document | {"verdict": "fine"})


def test_target_files():
    assert complaints("target", as_json(TARGET)) == []
    assert complaints("target", as_json(TARGET.replace('contract = "apinizer"', OWN_CONTRACT))) == []
    assert complaints("target", as_json(TARGET.replace("read =", "raed =")))


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("fixtures/**/*.toml")) if "base_url" in path.read_text("utf-8")],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_target_files_in_fixtures(path):
    assert complaints("target", as_json(path.read_text("utf-8"))) == []
