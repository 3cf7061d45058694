"""From the callers of a target file to credentials, each made known to the redactor."""

from collections.abc import Mapping
from functools import partial

from conformance.errors import NoEvidence
from conformance.history.messages import Request
from conformance.history.redaction import DISTINCTIVE_LENGTH, SECRET_NAME, Redactor
from conformance.spec.callers import CallerSpec, OAuth2
from conformance.spec.loading import Source, TargetError
from conformance.spec.placeholders import fill, leaves
from conformance.spec.selectors import field_names
from conformance.spec.target import Target
from conformance.transport.commands import run_command
from conformance.transport.credentials import Credentials, Fixed, Renewed, Signer, basic_token
from conformance.transport.sender import Sender


def redactor_for(source: Source, target: Target) -> Redactor:
    """Knows every secret that can be told from the file alone."""
    redactor = Redactor()
    private = target.model_dump(
        include={"callers", "headers", "controls", "setup"}, by_alias=True, mode="json"
    )
    carriers = [
        str(leaf)
        for location, leaf in leaves(private)
        if {"headers", "bearer", "query", "command"} & set(location) and leaf is not None
    ]
    requests = target.model_dump(
        include={"resources", "legacy", "controls", "setup"}, by_alias=True, mode="json"
    )
    sent = [
        str(leaf) for at, leaf in leaves(requests) if {"json", "form", "body", "query", "headers"} & set(at)
    ]
    public = {target.base_url, *(str(parent.value) for parent in target.parents.values())}
    for name, value in source.variables.items():
        carried = any(value.strip() in text for text in carriers) and value.rstrip("/") not in public
        if SECRET_NAME.search(name) or name.upper().endswith("KEY") or carried:
            redactor.add_credential(value.strip(), name)
        elif (
            len(value) >= DISTINCTIVE_LENGTH
            and value.rstrip("/") not in public
            and any(value in text for text in sent)
        ):
            # Why else would it be kept out of the file? A server may rightly echo it, though.
            redactor.add_secret(value.strip(), name)
    for location, leaf in leaves(private):
        named = isinstance(leaf, str) and SECRET_NAME.search(str(location[-1])) and "{" not in leaf
        if (
            location[0] != "callers"
            and "capture" not in location
            and (named or _is_admin_header(location, leaf))
        ):
            redactor.add_credential(leaf.rpartition(" ")[2])
    for resource in target.resources.values():
        if resource.secret and len(names := field_names(resource.secret)) > 1:
            redactor.add_field(names[-1])
    return redactor


def _is_admin_header(location: tuple[str | int, ...], leaf: object) -> bool:
    own = "headers" in location and str(location[-1]).lower() not in (
        "accept",
        "content-type",
        "host",
        "user-agent",
    )
    return own and isinstance(leaf, str) and len(leaf) >= DISTINCTIVE_LENGTH and "{" not in leaf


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
    prefix = name.upper()
    headers = {header.lower(): str(value) for header, value in caller.headers.items()}
    for place, value in (*headers.items(), *caller.query.items()):
        token = value.partition(" ")[2] if place == "authorization" and " " in value else value
        redactor.add_credential(token, f"{prefix}_{place.upper().replace('-', '_')}")
        redactor.add_field(place)
    if caller.bearer:
        redactor.add_credential(caller.bearer, f"{prefix}_TOKEN")
        headers["authorization"] = f"Bearer {caller.bearer}"
    if caller.basic:
        user, password = caller.basic
        redactor.add_credential(password or user, f"{prefix}_PASSWORD")
        redactor.add_credential(basic_token(user, password), f"{prefix}_BASIC")
        headers["authorization"] = f"Basic {basic_token(user, password)}"
    fixed = Fixed(headers, caller.query)

    if key := caller.alibaba:
        redactor.add_credential(key.secret, f"{prefix}_SECRET")
        redactor.add_secret(key.id)
        return Signer(key.id, key.secret, key.signature, sender.base_url, fixed)
    if caller.oauth2:
        redactor.add_credential(caller.oauth2.client_secret, f"{prefix}_SECRET")
        return Renewed(partial(_granted_token, name, caller.oauth2, sender, redactor), fixed)
    if caller.command:
        return Renewed(partial(_printed_token, name, caller.command, sender, redactor), fixed)
    if caller.auth:
        # httpx takes long to import, and only this kind of caller needs it.
        from conformance.transport.user_auth import UserAuth, load_auth

        aside = partial(sender.send_aside, caller=name)
        return UserAuth(load_auth(caller.auth, sender.directory), fixed, sender.base_url, aside, redactor)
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
