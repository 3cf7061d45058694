"""How a target file describes a caller's credentials."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from conformance.spec.contract import Table, as_list
from conformance.spec.operations import Headers, LoginStep, Operation, header_text

Credential = Annotated[str, AfterValidator(header_text), Field(min_length=1)]


class OAuth2(Table):
    """The client credentials grant."""

    token_url: str = Field(pattern=r"^(/|https?://)")
    client_id: str
    client_secret: Credential
    scope: str | None = None
    audience: str | None = None
    resource: str | None = None
    send: Literal["form", "basic"] = "form"


class AccessKey(Table):
    id: Credential
    secret: Credential
    signature: Literal["v1", "v3"] = "v3"


class AwsKey(Table):
    id: Credential
    secret: Credential
    region: Credential
    service: Credential
    token: Credential | None = None
    """Of temporary credentials."""


class CallerSpec(Table):
    bearer: Credential | None = None
    basic: tuple[str, str] | None = None
    oauth2: OAuth2 | None = None
    command: list[str] | None = Field(None, min_length=1)
    """Prints a bearer token."""
    auth: str | None = Field(None, pattern=r"^.+:\w+$")
    """An httpx.Auth, or a function that returns one, as "module:name" or "file.py:name"."""
    alibaba: AccessKey | None = None
    aws: AwsKey | None = None
    login: list[LoginStep] = []
    headers: Headers = {}
    query: dict[str, str] = {}
    proof: Operation | None = None
    """A request that succeeds only with working credentials."""
    resources: list[str] | None = Field(None, min_length=1)
    """Those on which it plays its part. Left out: all."""

    @field_validator("login", mode="before", json_schema_input_type=LoginStep | list[LoginStep])
    @classmethod
    def _one_step_or_several(cls, given: Any) -> list[Any]:
        return as_list(given)

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        fetched = (self.oauth2, self.command, self.auth, self.alibaba, self.aws)
        if sum(scheme is not None for scheme in (self.bearer, self.basic, *fetched)) > 1:
            raise ValueError("give only one of bearer, basic, oauth2, command, auth, alibaba and aws")
        if self.login and any(fetched):
            raise ValueError("what a login yields goes into bearer, basic, headers or query")
        return self

    @property
    def credentials(self) -> dict[str, Any]:
        """The settings that say who calls, as plain data."""
        return self.model_dump(
            mode="json", exclude={"proof", "resources"}, exclude_defaults=True, by_alias=True
        )

    @property
    def captures(self) -> set[str]:
        """The placeholders that its login fills."""
        return {name for step in self.login for name in step.capture}

    @property
    def access_key(self) -> AccessKey | AwsKey | None:
        """Set if it signs its requests."""
        return self.alibaba or self.aws

    @property
    def logs_in(self) -> bool:
        return bool(self.oauth2 or self.command or self.login)

    @property
    def anonymous(self) -> bool:
        return not self.credentials
