"""What the command may touch, what is cleaned, what is hidden, and commands that go wrong."""

import signal
import subprocess
import sys
import uuid

import httpx
import pytest

from tests.suites.client.commands import TOOLS, credentials, judged, python, result
from tests.support import COMMAND, conformance, environment, saved_report

CHEAP = "client.distinct_keys"


@pytest.fixture
def foreign(management):
    """A proxy that was there before, and must be there afterwards."""
    with httpx.Client(headers=management.headers(), trust_env=False, verify=False) as client:
        proxies, key = f"{management.url}/projects/demo/proxies", {"Idempotency-Key": str(uuid.uuid4())}
        made = client.post(proxies, json={"name": "precious", "note": "kept"}, headers=key).json()["id"]
        yield made, lambda: client.get(f"{proxies}/{made}").json().get("note")
        assert client.delete(f"{proxies}/{made}").status_code == 200


@pytest.mark.parametrize(
    "write",
    [
        "call('DELETE', f'{PROXIES}/{other}')",
        "set_note(other, 'overwritten')",
        "call('PATCH', f'{PROXIES}/{other}', {'note': 'overwritten'})",
        "call('DELETE', f'{PROXIES}/{create(\"mine\")}/../{other}')",
        "call('GET', f'{PROXIES}/{other}', headers={'X-HTTP-Method-Override': 'DELETE'})",
        "create('precious')",
    ],
)
def test_a_write_to_what_the_command_did_not_create_is_stopped_and_named(management, foreign, write):
    made, note = foreign
    report = judged(management, python(f"{TOOLS}other = {made!r}\n{write}"), CHEAP)
    (problem,) = report.problems
    assert report.verdict == "incomplete"
    assert "the proxy stopped" in problem
    assert made in problem or "precious" in problem
    assert (note(), management.state()["objects"]) == ("kept", 1)


def test_a_script_that_goes_on_after_a_refusal_fails_and_its_stray_write_is_named(management):
    careless = TOOLS + (
        "made = send('POST', PROXIES, {'name': 'careless'}, {'Idempotency-Key': 'k'}).body.get('id')\n"
        "send('PUT', f'{PROXIES}/{made}', {'name': 'careless'}, {})"
    )
    report = judged(management, python(careless), "client.reports_failure")
    assert report.verdict == "fail"
    assert "stopped PUT /projects/demo/proxies/None" in report.problems[0]


def test_an_allowed_write_goes_through_and_its_object_stays(management, foreign):
    made, note = foreign
    report = judged(
        management,
        python(f"{TOOLS}set_note({made!r}, 'allowed')"),
        "client.stale_write",
        change=lambda document: document.update(client={"allow": ["PUT /projects/{project}/proxies/*"]}),
    )
    assert (report.verdict, note()) == ("pass", "allowed")


def test_an_rpc_write_is_stopped_though_it_is_a_get(rpc):
    code = (
        "import os; from urllib.request import urlopen\n"
        "urlopen(os.environ['CONFORMANCE_URL'] + '/?Action=DeleteDBInstance&DBInstanceId=gp-1')"
    )
    assert "stopped GET /?Action=DeleteDBInstance" in judged(rpc, python(code), CHEAP).problems[0]


def test_a_name_that_is_deleted_and_created_again_is_cleaned(management):
    again = TOOLS + "call('DELETE', f'{PROXIES}/{create(\"twice\")}')\ncreate('twice')"
    assert judged(management, python(again), CHEAP).verdict == "pass"
    assert management.state()["objects"] == 0


def test_the_address_includes_the_path_of_base_url(management):
    def move_prefix(document):
        document["base_url"] += "/projects"
        del document["resources"]["credential"], document["controls"]
        proxy = document["resources"]["proxy"]
        proxy.update(read="GET /demo/proxies/{id}", delete="DELETE /demo/proxies/{id}")
        proxy["create"]["request"], proxy["list"]["request"] = "POST /demo/proxies", "GET /demo/proxies"
        del proxy["update"], proxy["redeploy"], proxy["children"], document["parents"]
        del proxy["served"], document["replicas"]

    code = TOOLS.replace("/projects/demo", "/demo") + "create('under')"
    assert judged(management, python(code), CHEAP, change=move_prefix).verdict == "pass"
    assert management.state()["objects"] == 0


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("print('nothing to do')", "made no call"),
        (TOOLS + "print('nothing to do'); call('GET', '/absent')", "undisturbed, the command failed"),
        ("import time; print('x' * 5_000_000, 'nothing to do', flush=True); time.sleep(60)", "did not end"),
    ],
    ids=["idle", "fails", "hangs"],
)
def test_a_command_that_cannot_be_judged_is_incomplete_with_its_output(management, code, says):
    report = judged(management, python(code), seconds=1.5 if "sleep(60)" in code else 30)
    (problem,) = report.problems
    assert report.verdict == "incomplete"
    assert says in problem
    assert "nothing to do" in problem
    assert not any(each.outcome == "pass" for each in report.results)


def test_secrets_that_the_target_file_does_not_name_are_hidden(management, tmp_path):
    grant = {"grant_type": "client_credentials", "client_id": "owner"}
    grant["client_secret"] = credentials(management)["CONFORMANCE_TOKEN"]
    token = httpx.post(f"{management.url}/oauth/token", data=grant, trust_env=False).json()["access_token"]
    script = tmp_path / "leaky.py"
    script.write_text(
        TOOLS.replace("os.environ['CONFORMANCE_TOKEN']", "sys.argv[1]")
        + "key = {'Idempotency-Key': str(uuid.uuid4())}\n"
        + "made = send('POST', PROXIES.replace('proxies', 'credentials'), {'name': 'leaky'}, key)\n"
        + "print(*sys.argv[1:], os.environ['DB_PASSWORD'], made and made.body.get('secret'))"
    )
    command = [sys.executable, "-S", script, token, "--password", "hunter2-hunter2", "-u", "ana:swordfish-99"]
    done = conformance(
        *("client", management.target, "--only=client.retries", "--strict", "--", *command),
        cwd=tmp_path,
        env={"DB_PASSWORD": "correct-horse"},
    )
    shown = done.stdout + "".join(file.read_text() for file in (tmp_path / "reports/runs/latest").iterdir())
    assert done.returncode == 1, done.stdout + done.stderr
    assert "leaky.py" in saved_report(tmp_path)["results"][0]["rerun"]
    assert not [each for each in (token, "hunter2-hunter2", "swordfish-99", "correct-horse") if each in shown]


def test_a_secret_that_a_create_shows_is_hidden_in_the_output(management):
    code = TOOLS.replace("/proxies", "/credentials") + (
        "sys.exit(call('POST', PROXIES, {'name': 'shown'}, {'Idempotency-Key': 'k'}).body['secret'])"
    )
    (problem,) = judged(management, python(code), CHEAP).problems
    assert problem.endswith("printed: ‹redacted›")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_nothing_stays_after_an_interruption_or_a_sweep(management, tmp_path, how):
    code = f"{TOOLS}create('left')\nos.kill(os.getppid(), {getattr(signal, how).value})"
    code += "\ntime.sleep(60)" if how == "SIGINT" else ""
    done = subprocess.run(
        [*COMMAND, "client", management.target, "--", *python(code)],
        cwd=tmp_path,
        env=environment(tmp_path, credentials(management)),
        capture_output=True,
        timeout=50,
    )
    if how == "SIGKILL":
        assert management.state()["objects"] == 1
        assert conformance("sweep", management.target, cwd=tmp_path).returncode == 0
    else:
        assert done.returncode == 3
    assert management.state()["objects"] == 0


def test_skips_and_waivers_can_be_given_without_a_target(tmp_path):
    (tmp_path / "excuses.toml").write_text(
        '[skip]\n"client.pauses" = "no time"\n'
        '[[waivers]]\nid = "client.reports_failure"\nreason = "known"\nexpires = 2999-01-01\n'
    )
    code = (
        "import http.client, sys; c = http.client.HTTPConnection(sys.argv[1]); c.request('GET', '/projects')"
    )
    only = [f"--only=client.{name}" for name in ("pauses", "reports_failure", "final_refusal")]
    command = [*python(f"{code}; c.getresponse().status == 400 and sys.exit(1)"), "$CONFORMANCE_HOST"]
    done = conformance("client", "--config=excuses.toml", *only, "--", *command, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [each["outcome"] for each in saved_report(tmp_path)["results"]] == ["pass", "waived", "skipped"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["./deploy.sh"], "after --"),
        (["--", "no-such-program"], "no program"),
        (["--timeout=nan", "--", sys.executable], "--timeout"),
        (["a.toml", "--contract=ietf", "--", sys.executable], "cannot go with TARGET"),
    ],
)
def test_a_wrong_command_line_exits_2(arguments, says, tmp_path):
    done = conformance("client", *arguments, cwd=tmp_path)
    assert (done.returncode, says in done.stderr) == (2, True), done.stderr


def test_a_conflict_whose_key_cannot_be_learnt_is_not_made_up(management):
    def without_a_way_to_provoke_it(document):
        document["resources"]["proxy"]["create"]["json"] = {"name": "{marker}", "limits": {"rps": "many"}}

    report = judged(
        management,
        python(f"{TOOLS}create('orders')"),
        "client.key_mismatch",
        change=without_a_way_to_provoke_it,
    )
    assert "set refusals.key_mismatch.key" in result(report, "client.key_mismatch").reason
    assert report.verdict == "incomplete"
