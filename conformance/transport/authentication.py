"""From the callers of a target file to credentials, each made known to the redactor."""

from collections.abc import Mapping
from functools import partial

from conformance.history.redaction import Redactor
from conformance.spec.callers import AccessKey, AwsKey, CallerSpec
from conformance.spec.loading import Source, TargetError
from conformance.spec.placeholders import fill
from conformance.spec.target import Target
from conformance.transport import alibaba, aws, logins
from conformance.transport.credentials import Credentials, Renewed
from conformance.transport.file_secrets import add_caller
from conformance.transport.sender import Sender
from conformance.transport.signing import Scheme, Signer


def check_auth(source: Source, target: Target) -> None:
    for name, caller in target.callers.items():
        if caller.auth:
            from conformance.transport.user_auth import load_auth

            try:
                load_auth(caller.auth, source.directory)
            except ValueError as error:
                raise TargetError(source.path, [(f"callers.{name}.auth", str(error))]) from None


def credentials_for(
    name: str, template: CallerSpec, named: Mapping[str, object], sender: Sender, redactor: Redactor
) -> Credentials:
    if template.login:
        session = Renewed(partial(logins.by_steps, name, template, named, sender, redactor))
        if name in ("owner", "peer"):
            # A session has no challenge to send with a 401. The others get a 403 all the time.
            session.lapses_with(403)
        return session
    caller = CallerSpec.model_validate(fill(template.credentials, named))
    add_caller(redactor, name, caller)
    fixed = logins.as_given(caller)
    if key := caller.access_key:
        return Signer(key.id, key.secret, _scheme(key, sender), sender.addresses, fixed)
    if caller.oauth2:
        return Renewed(partial(logins.by_grant, name, caller.oauth2, fixed, sender, redactor))
    if caller.command:
        return Renewed(partial(logins.by_command, name, caller.command, fixed, sender, redactor))
    if caller.auth:
        # httpx takes long to import, and only this kind of caller needs it.
        from conformance.transport.user_auth import UserAuth, load_auth

        aside = partial(sender.send_aside, caller=name)
        return UserAuth(
            load_auth(caller.auth, sender.directory), fixed, sender.addresses, aside, redactor, name
        )
    return fixed


def _scheme(key: AccessKey | AwsKey, sender: Sender) -> Scheme:
    if isinstance(key, AwsKey):
        return aws.SignatureV4(key.region, key.service, key.token, lambda: sender.common_headers)
    return alibaba.SignatureV1() if key.signature == "v1" else alibaba.SignatureV3()
