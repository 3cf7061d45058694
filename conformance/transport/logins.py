"""The ways in which a caller gets its credentials. Each gives them with their lifetime, if that is known."""

from collections.abc import Mapping
from urllib.parse import quote_plus, urlsplit

from conformance.errors import NoEvidence
from conformance.history.known_values import DISTINCTIVE_LENGTH
from conformance.history.messages import Request
from conformance.history.redaction import Redactor
from conformance.spec.callers import CallerSpec, OAuth2
from conformance.spec.placeholders import fill
from conformance.transport.commands import run_command
from conformance.transport.credentials import Fixed, basic_token
from conformance.transport.file_secrets import add_caller
from conformance.transport.sender import Sender

Login = tuple[Fixed, float | None]


def as_given(caller: CallerSpec) -> Fixed:
    headers = {header.lower(): str(value) for header, value in caller.headers.items()}
    if caller.bearer:
        headers["authorization"] = f"Bearer {caller.bearer}"
    if caller.basic:
        headers["authorization"] = f"Basic {basic_token(*caller.basic)}"
    return Fixed(headers, caller.query)


def _with_token(name: str, token: str, extra: Fixed, redactor: Redactor) -> Fixed:
    redactor.add_credential(token, f"{name.upper()}_TOKEN")
    return Fixed({**extra.headers, "authorization": f"Bearer {token}"}, extra.query)


def by_grant(name: str, grant: OAuth2, extra: Fixed, sender: Sender, redactor: Redactor) -> Login:
    form = {"grant_type": "client_credentials"}
    form |= grant.model_dump(include={"scope", "audience", "resource"}, exclude_none=True)
    client, ways = (grant.client_id, grant.client_secret), [dict[str, str]()]
    if grant.send == "basic":
        # RFC 6749 has the two form-encoded first, which not every server undoes.
        tokens = dict.fromkeys([basic_token(*map(quote_plus, client)), basic_token(*client)])
        ways = [{"authorization": f"Basic {token}"} for token in tokens]
    else:
        form |= dict(zip(("client_id", "client_secret"), client, strict=True))
    for headers in ways:
        request = Request("POST", grant.token_url, headers=headers, form=tuple(form.items()))
        exchange = sender.send_aside(request, caller=name)
        if token := exchange.select_text("body.access_token"):
            return _with_token(name, token, extra, redactor), exchange.select("to_number(body.expires_in)")
    raise NoEvidence(f"the token endpoint gave {name} no token: {exchange.error or exchange.status}")


def by_command(name: str, command: list[str], extra: Fixed, sender: Sender, redactor: Redactor) -> Login:
    words = run_command(command, sender.directory, sender.timeouts.ready).decode(errors="replace").split()
    if len(words) != 1:
        raise NoEvidence(f"the command of {name} must print a token and nothing else")
    return _with_token(name, words[0], extra, redactor), None


def by_steps(
    name: str, template: CallerSpec, named: Mapping[str, object], sender: Sender, redactor: Redactor
) -> Login:
    """A cookie goes only to the host that set it."""
    values, jars = dict(named), dict[str, dict[str, str]]()
    own = jars.setdefault(urlsplit(sender.base_url).netloc, {})
    for index, step in enumerate(template.login):
        setting = f"callers.{name}.login.{index}"
        if missing := [slot.name for slot in step.slots if slot.name not in values]:
            raise NoEvidence(f"{setting} needs {{{missing[0]}}}, which no earlier step captures")
        request = Request.of(step, values)
        jar = own if request.path.startswith("/") else jars.setdefault(urlsplit(request.path).netloc, {})
        exchange = sender.send_aside(request.with_headers(_cookie_header(jar)), caller=name)
        # A form that has logged its user in usually sends the browser on.
        if not 200 <= exchange.status < 400:
            raise NoEvidence(f"{setting} failed: {exchange.error or exchange.status}")
        jar |= exchange.cookies
        for cookie, value in exchange.cookies.items():
            if len(value) >= DISTINCTIVE_LENGTH:
                redactor.add_secret(value, f"{name.upper()}_{cookie.upper()}")
        for place, selector in step.capture.items():
            if (captured := exchange.select_text(selector)) is None:
                raise NoEvidence(f"{setting}.capture.{place}: {selector} finds nothing in the answer")
            redactor.add_secret(captured, f"{name.upper()}_{place.upper()}")
            values[place] = captured
    settings = {setting: each for setting, each in template.credentials.items() if setting != "login"}
    try:
        caller = CallerSpec.model_validate(fill(settings, values))
    except ValueError:
        raise NoEvidence(f"callers.{name}: its login gave a value that no header can hold") from None
    add_caller(redactor, name, caller)
    fixed = as_given(caller)
    if not (fixed.headers or fixed.query or any(own.values())):
        raise NoEvidence(f"callers.{name}.login set no cookie; capture its token, and give that as bearer")
    return Fixed({**_cookie_header(own), **fixed.headers}, fixed.query), None


def _cookie_header(jar: Mapping[str, str]) -> dict[str, str]:
    pairs = [f"{name}={value}" for name, value in jar.items() if value]
    return {"cookie": "; ".join(pairs)} if pairs else {}
