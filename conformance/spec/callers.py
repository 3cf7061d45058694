"""How a target file describes a caller's credentials."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from conformance.spec.contract import Table
from conformance.spec.operations import Headers, Operation, header_text

Credential = Annotated[str, AfterValidator(header_text), Field(min_length=1)]


class OAuth2(Table):
    """The client credentials grant."""

    token_url: str = Field(pattern=r"^(/|https?://)")
    client_id: str
    client_secret: Credential
    scope: str | None = None
    send: Literal["form", "basic"] = "form"


class AccessKey(Table):
    id: Credential
    secret: Credential
    signature: Literal["v1", "v3"] = "v3"


class CallerSpec(Table):
    bearer: Credential | None = None
    basic: tuple[str, str] | None = None
    oauth2: OAuth2 | None = None
    command: list[str] | None = Field(None, min_length=1)
    """Prints a bearer token."""
    auth: str | None = Field(None, pattern=r"^.+:\w+$")
    """An httpx.Auth, or a function that returns one, as "module:name" or "file.py:name"."""
    alibaba: AccessKey | None = None
    headers: Headers = {}
    query: dict[str, str] = {}
    proof: Operation | None = None
    """A request that succeeds only with working credentials."""

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        schemes = (self.bearer, self.basic, self.oauth2, self.command, self.auth, self.alibaba)
        if sum(scheme is not None for scheme in schemes) > 1:
            raise ValueError("give only one of bearer, basic, oauth2, command, auth and alibaba")
        return self

    @property
    def credentials(self) -> dict[str, Any]:
        """The settings that say who calls, as plain data."""
        return self.model_dump(mode="json", exclude={"proof"}, exclude_defaults=True)

    @property
    def anonymous(self) -> bool:
        return not self.credentials
