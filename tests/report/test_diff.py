import pytest
from click.testing import CliRunner

from conformance.cli.diff import diff
from conformance.report.files import render_json
from conformance.report.model import Cause
from conformance.report.text import UNSAFE
from tests.report.samples import hostile, mixed, report, result

pytestmark = pytest.mark.unit


@pytest.fixture
def compare(tmp_path):
    def run(old, new):
        paths = [tmp_path / "old.json", tmp_path / "new.json"]
        for path, judged in zip(paths, (old, new), strict=True):
            path.write_bytes(render_json(judged).encode())
        return CliRunner().invoke(diff, list(map(str, paths)))

    return run


def having(*outcomes, **more):
    return report(result(id="retry.outage"), *(result(o) for o in outcomes if o != "absent"), **more)


@pytest.mark.parametrize(
    ("was", "now", "heading", "code"),
    [
        ("pass", "fail", "Newly broken", 1),
        ("pass", "warn", "Newly broken", 1),
        ("absent", "fail", "Newly broken", 1),
        ("waived", "fail", "Newly broken", 1),
        ("fail", "pass", "Newly fixed", 0),
        ("fail", "waived", "Other changes", 0),
        ("untested", "pass", "Other changes", 0),
        ("absent", "untested", "Other changes", 1),
        ("fail", "skipped", "Lost coverage", 1),
        *(
            ("pass", now, "Lost coverage", 1)
            for now in ("untested", "inconclusive", "inapplicable", "absent")
        ),
    ],
)
def test_moves(compare, was, now, heading, code):
    done = compare(having(was), having(now))
    assert done.output.startswith(f"{heading}\n  errors.envelope on proxy: was {was}, now {now}\n")
    assert done.exit_code == code


def test_no_change_is_one_line(compare):
    done = compare(mixed(), mixed().model_copy(update={"seed": 8}))
    assert (done.exit_code, done.output) == (0, "Nothing changed. The verdict is still fail.\n")


def test_a_renamed_key(compare):
    old, new = (
        having(causes=[Cause(cause="key_mismatch", subject="proxy", status=409, key=key)]) for key in "ab"
    )
    done = compare(old, new)
    assert done.exit_code == 1
    assert 'key_mismatch on proxy was 409 "a", and is now 409 "b"' in done.output


def test_a_run_that_broke_off_is_a_regression(compare):
    done = compare(having("fail"), having("fail", problems=["a control could not be switched off"]))
    assert done.exit_code == 1
    assert "could not be switched off" in done.output


def test_a_repeated_result_does_not_hide_a_failure(compare):
    assert "Newly broken" in compare(having("pass"), having("fail", "pass")).output


def test_many_resources_stay_short(compare):
    done = compare(mixed([f"resource{n}" for n in range(100)]), report(problems=["unreachable"]))
    assert done.exit_code == 1
    assert len(done.output.splitlines()) < 25


def test_a_servers_text_stays_text(compare):
    output = compare(mixed(), hostile()).output
    assert "[bold red]x[/]" in output
    assert not UNSAFE.search(output)


def test_a_missing_file_exits_2(tmp_path):
    done = CliRunner().invoke(diff, [str(tmp_path / "absent.json")] * 2)
    assert done.exit_code == 2
    assert "absent.json: No such file" in done.stderr
