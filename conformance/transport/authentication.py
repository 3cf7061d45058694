"""From the callers of a target file to credentials, each made known to the redactor."""

from collections.abc import Mapping
from functools import partial

from conformance.errors import NoEvidence
from conformance.history.messages import Request
from conformance.history.redaction import Redactor
from conformance.spec.callers import CallerSpec, OAuth2
from conformance.spec.loading import Source, TargetError
from conformance.spec.placeholders import fill
from conformance.spec.target import Target
from conformance.transport.commands import run_command
from conformance.transport.credentials import Credentials, Fixed, Renewed, Signer, basic_token
from conformance.transport.file_secrets import add_caller
from conformance.transport.sender import Sender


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
    caller = CallerSpec.model_validate(fill(template.credentials, named))
    add_caller(redactor, name, caller)
    headers = {header.lower(): str(value) for header, value in caller.headers.items()}
    if caller.bearer:
        headers["authorization"] = f"Bearer {caller.bearer}"
    if caller.basic:
        headers["authorization"] = f"Basic {basic_token(*caller.basic)}"
    fixed = Fixed(headers, caller.query)

    if key := caller.alibaba:
        return Signer(key.id, key.secret, key.signature, sender.addresses, fixed)
    if caller.oauth2:
        return Renewed(partial(_granted_token, name, caller.oauth2, sender, redactor), fixed)
    if caller.command:
        return Renewed(partial(_printed_token, name, caller.command, sender, redactor), fixed)
    if caller.auth:
        # httpx takes long to import, and only this kind of caller needs it.
        from conformance.transport.user_auth import UserAuth, load_auth

        aside = partial(sender.send_aside, caller=name)
        return UserAuth(
            load_auth(caller.auth, sender.directory), fixed, sender.addresses, aside, redactor, name
        )
    return fixed


def _granted_token(name: str, grant: OAuth2, sender: Sender, redactor: Redactor) -> tuple[str, float | None]:
    form = {"grant_type": "client_credentials"} | ({"scope": grant.scope} if grant.scope else {})
    headers = {}
    if grant.send == "basic":
        headers["authorization"] = f"Basic {basic_token(grant.client_id, grant.client_secret)}"
    else:
        form |= {"client_id": grant.client_id, "client_secret": grant.client_secret}
    request = Request("POST", grant.token_url, headers=headers, form=tuple(form.items()))
    exchange = sender.send_aside(request, caller=name)
    token = exchange.select_text("body.access_token")
    if not token:
        raise NoEvidence(f"the token endpoint gave {name} no token: {exchange.error or exchange.status}")
    redactor.add_credential(token, f"{name.upper()}_TOKEN")
    return token, exchange.select("to_number(body.expires_in)")


def _printed_token(name: str, command: list[str], sender: Sender, redactor: Redactor) -> tuple[str, None]:
    words = run_command(command, sender.directory, sender.timeouts.ready).decode(errors="replace").split()
    if len(words) != 1:
        raise NoEvidence(f"the command of {name} must print a token and nothing else")
    redactor.add_credential(words[0], f"{name.upper()}_TOKEN")
    return words[0], None
