"""access: each reason to refuse service has its own answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.authoring.draws import parameters
from conformance.authoring.evidence import COUNTED, OBSERVED, REFUSED, answered, under, working
from conformance.authoring.needs import LIST, READ, READER, control, refusal
from conformance.authoring.requirements import examples, for_each, requirement
from conformance.driver.violations import NothingToJudge, Unaffected, Violation
from conformance.suites.api import probes

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.parameters import Parameters
    from conformance.spec.contract import RefusalName


def _refused_while(api: Api, cause: RefusalName, first: Parameters, *, reads_too: bool) -> None:
    thing, unborn = api.make(first), api.another(first)
    reads = [
        probes.aimed(name, api, api.owner, thing)
        for name in probes.object_operations(api)
        if name not in probes.writes(api)
    ]
    reads.append(probes.Staged(api.owner, api.calls.list(first)))
    writes = [probes.Staged(api.owner, api.calls.create(unborn))]
    writes += [probes.aimed(name, api, api.owner, thing) for name in probes.object_writes(api)]
    with api.control(cause):
        answers = [api.owner.send(staged.call) for staged in (*reads, *writes)]
    # A module need not cover every resource, unless the target file says that it does.
    may_miss = cause == "module_disabled" and getattr(api.target.controls, cause).resources is None
    if may_miss and all(answer.ok for answer in answers):
        raise Unaffected(f"with {cause} on, every request was served")
    for position, answer in enumerate(answers):
        if reads_too or position >= len(reads) or not answer.ok:
            answer.expect_refusal(cause, f"with {cause} on, the {answer.call.name}")

    read = api.driver.poll(
        lambda: api.owner.read(thing), lambda read: not read.fits(cause), api.target.timeouts.list
    )
    if read.fits(cause):
        read.expect_success(f"after {cause} was switched off, a read")
    for staged in writes:
        probes.expect_no_effect(api, first, staged, f"with {cause} on, the {staged.call.name}")
    api.owner.create(unborn).expect_success(f"after {cause} was switched off, a create")
    for staged in writes[1:]:
        again = probes.aimed(staged.call.name, api, api.owner, thing)
        what = f"after {cause} was switched off, the {staged.call.name}"
        probes.expect_served(api, api.owner.send(again.call), cause, what)


@requirement(
    "access.license",
    evidence=[
        under("license_expired", "the control caused a refusal", lambda record: record.refused),
        COUNTED,
    ],
    needs=[refusal("license_expired"), control("license_expired"), READ, LIST],
    weight=0,
)
@examples(first=parameters())
def license_expired(api: Api, first: Parameters) -> None:
    """Without a valid licence, writes get the licence refusal and change nothing; with it back, service
    returns.

    Tries every operation with the control on. A read may be served, or refused for the same cause.

    Evidence: requests were refused while the control was on, and the objects were counted afterwards.
    """
    _refused_while(api, "license_expired", first, reads_too=False)


@requirement(
    "access.module",
    evidence=[
        under("module_disabled", "the control caused a refusal", lambda record: record.refused),
        COUNTED,
    ],
    needs=[refusal("module_disabled"), control("module_disabled"), READ, LIST],
    weight=0,
)
@examples(first=parameters())
def module_disabled(api: Api, first: Parameters) -> None:
    """Outside the licensed modules, writes get the module refusal and change nothing; then service returns.

    Tries every operation with the control on. At least one resource must be affected.

    Evidence: requests were refused while the control was on, and the objects were counted afterwards.
    """
    _refused_while(api, "module_disabled", first, reads_too=False)


@requirement(
    "access.api_disabled",
    evidence=[under("api_disabled", "the control caused a refusal", lambda record: record.refused), COUNTED],
    needs=[refusal("api_disabled"), control("api_disabled"), READ, LIST],
    weight=0,
)
@examples(first=parameters())
def api_disabled(api: Api, first: Parameters) -> None:
    """With the API switched off, every request gets that refusal and changes nothing; then service returns.

    Tries every operation with the control on.

    Evidence: requests were refused while the control was on, and the objects were counted afterwards.
    """
    _refused_while(api, "api_disabled", first, reads_too=True)


@requirement(
    "access.permission",
    evidence=[answered("reader"), OBSERVED, working("reader")],
    needs=[refusal("permission_denied"), READER, READ, LIST],
)
@for_each(probe=probes.denied_writes)
@examples(first=parameters())
def permission(api: Api, probe: probes.Probe, first: Parameters) -> None:
    """A caller who may read but not write gets the permission refusal, and changes nothing.

    The reader tries each write; the owner then reads back.

    Evidence: the reader was refused, the owner read back, and the reader's credentials worked before and
    after.
    """
    staged = probe.stage(api, api.owner, first)
    what = f"the reader's {staged.call.name}"
    calls = [staged.call]
    if staged.thing and api.promises("versions") and staged.edit:
        calls.append(
            api.calls.conditional(staged.call, api.owner.read(staged.thing).require_success().version)
        )
    for call in calls:
        api.reader.send(call).expect_refusal("permission_denied", what, cause=probe.cause)
    probes.expect_no_effect(api, first, staged, what)


def _absences(api: Api) -> list[probes.Probe | str]:
    return [
        *probes.absent_objects(api),
        *(name for name in ("outsider", "reader", "delete") if api.has(name)),
    ]


@requirement("access.not_found", evidence=[REFUSED], needs=[refusal("not_found"), READ])
@for_each(probe=_absences)
@examples(first=parameters())
def not_found(api: Api, probe: probes.Probe | str, first: Parameters) -> None:
    """Where there is nothing that the caller may see, the answer is the not-found refusal.

    Tries each operation on an id that never existed, and reads a deleted object. The outsider may get the
    refusal `hidden` in its place. A read that is a filter may succeed with nothing in it.

    Evidence: each request was refused by the API itself.
    """
    if isinstance(probe, probes.Probe):
        answer = probe.send(probe.stage(api, api.owner, first))
        if answer.ok and (probe.optional or api.driver.is_gone(answer)):
            raise NothingToJudge("the request succeeds, and finds nothing")
        if answer.ok:
            raise Violation(
                f"the read of an absent object got {answer}; if that is meant, set the resource's gone"
            )
        if answer.call.version is not None and answer.fits("stale_version") and not answer.fits("not_found"):
            raise NothingToJudge("the version is compared first, as HTTP allows")
        answer.expect_refusal("not_found", f"the {answer.call.name} of an absent object", cause=probe.cause)
    elif probe == "delete":
        answer = api.remove(api.make(first))
        if answer.ok:
            raise NothingToJudge("a deleted object goes on being shown")
        answer.expect_refusal("not_found", "the read of a deleted object", cause="not_found/deleted")
    else:
        what = f"the {probe}'s read of an absent object"
        if (answer := api.caller(probe).read(api.absent(first))).ok and api.driver.is_gone(answer):
            raise NothingToJudge("the request succeeds, and finds nothing")
        if answer.ok:
            what += " (if that is meant to succeed, set the resource's gone)"
        elif probe == "outsider" and "hidden" not in api.contract.refusals:
            what += " (if it is meant to get an answer of its own, declare refusals.hidden)"
        due: RefusalName = (
            "hidden" if probe == "outsider" and "hidden" in api.contract.refusals else "not_found"
        )
        answer.expect_refusal(due, what, cause=f"{due}/{probe}")
