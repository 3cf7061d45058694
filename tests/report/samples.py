"""Reports to render."""

import datetime

from conformance.report.model import Cause, Finding, Report, Result, RunInfo, ShownExchange, WaiverNote
from conformance.report.verdict import verdict

BASE = "https://api.example.test/v1"
RERUN = "conformance run 'my targets/staging.toml' --only idempotency.race --seed 7 --depth standard --strict"
HOSTILE = (
    "<script>alert(1)</script><img src=//x.test/i>]]>[bold red]x[/] ``` ![i](//x.test/i) | @all"
    " \x1b[2J\x9b\x00\x07\r\u202e\ud800\uffff\n# heading\n::error::x"
)


def result(outcome="pass", id="errors.envelope", subject="proxy", level="must", **more):
    return Result(id=id, subject=subject, level=level, outcome=outcome, **more)


def report(*results, strict=False, problems=(), **more):
    run = RunInfo(
        id="k3x9ab",
        suite_version="0.1.0",
        target="Acme management API",
        target_version="4.2.0-rc1",
        base_url=BASE,
        contract="apinizer",
        strict=strict,
        started=datetime.datetime(2027, 1, 4, 2, 30, tzinfo=datetime.UTC),
        seconds=5.25,
    )
    judged = verdict(results, strict=strict, problems=problems)
    fields = {"run": run, "variables": ["OWNER_TOKEN"], "problems": list(problems)} | more
    return Report(verdict=judged, seed=7, requests=4210, results=list(results), **fields)


def exchange(**more):
    usual = {
        "caller": "owner",
        "method": "POST",
        "url": f"{BASE}/projects/demo/proxies",
        "request_headers": {
            "Authorization": "Bearer ‹OWNER_TOKEN›",
            "Content-Type": "application/json",
            "Idempotency-Key": "5f0c2a9e",
        },
        "request_body": '{"name":"cf-k3x9ab-17","note":"a"}',
        "status": 201,
        "response_headers": {"content-type": "application/json"},
        "response_body": '{"id":"p17"}',
    }
    return ShownExchange(**usual | more)


def race(subject="proxy"):
    winners = [
        exchange(raced=True, sent_ms=n / 10, answered_ms=8 + n, response_body=f'{{"id":"p{n}"}}')
        for n in range(3)
    ]
    losers = [
        exchange(
            raced=True,
            sent_ms=n / 10,
            answered_ms=n + 1,
            status=409,
            key="requestInProgress",
            correlation=f"c-{n}",
            response_body='{"errorKey":"requestInProgress"}',
        )
        for n in range(3, 8)
    ]
    listing = exchange(method="GET", request_body="", status=200, sent_ms=12, answered_ms=14)
    return result(
        "fail",
        "idempotency.race",
        subject,
        promise="Racing copies of one request make one object.",
        finding=Finding(summary="3 objects from one key", exchanges=[*winners, *losers, listing]),
        first_finding=Finding(summary="5 objects from one key", story=["create", "list"], exchanges=winners),
        notes=["4 rounds, 8 requests overlapped"],
        rerun=RERUN,
    )


def mixed(resources=("proxy", "credential")):
    results = [result("skipped", "access.module", "target", reason="the licence covers every module")]
    for name in resources:
        results += [
            *(result(id=f"errors.rule_{n}", subject=name, promise="A refusal has a key.") for n in range(4)),
            race(name),
            result("fail", "retry.lost_response", name, follows="idempotency.race"),
            result(
                "warn", "errors.challenge", name, "should", finding=Finding(summary="no WWW-Authenticate")
            ),
            result(
                "waived", "versions.race", name, reason="ACME-12", finding=Finding(summary="2 writers won")
            ),
            result("untested", "masking.read", name, needs=['callers.outsider = { bearer = "${OUTSIDER}" }']),
            result(
                "untested", "versions.stale", name, needs=[f'resources.{name}.update = "PUT /path/{{id}}"']
            ),
            result("inconclusive", "deployment.status", name, reason="rate limited for 60 s"),
            result("inapplicable", "idempotency.secret", name, reason="no secret"),
        ]
    day = datetime.date(2027, 3, 1)
    return report(
        *results,
        leftovers=["proxy p17"],
        waivers=[
            WaiverNote(id="versions.race", reason="ACME-12", expires=day, state="used"),
            WaiverNote(id="errors.challenge", reason="ACME-3", expires=day.replace(2026), state="expired"),
        ],
        causes=[Cause(cause="not_found", subject="proxy", status=404, key="resourceNotFound")],
    )


def hostile():
    text = HOSTILE
    sent = exchange(
        **dict.fromkeys(
            ["caller", "method", "url", "request_body", "response_body", "key", "correlation"], text
        ),
        note=text,
        request_headers={text: text},
        response_headers={"etag": text, text: text},
        raced=True,
    )
    finding = Finding(
        summary=text, example={text: text}, story=[text], exchanges=[sent, sent], seen_during=text
    )
    return report(
        result("fail", subject=text, promise=text, finding=finding, first_finding=finding, notes=[text]),
        result("inconclusive", "retry.outage", reason=text, finding=finding),
        result("skipped", "access.module", reason=text),
        problems=[text],
        leftovers=[text],
        causes=[Cause(cause="not_found", subject="proxy", status=404, key=text)],
        run=RunInfo(target=text, target_version=text),
    )


AWKWARD_TEXTS = [
    'it\'s "quoted" \\n %s',
    "$(echo x) `echo x` $OTHER ${OTHER}; echo x & !! *",
    "‹OTHER› ‹redacted›",
    "@notes.txt",
    "two\r\nlines\n",
    "\x1b[2J\u202e şğ 🙂",
]
