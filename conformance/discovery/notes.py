"""What has been learnt about one resource."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conformance.driver.responses import Response
from conformance.spec.contract import RefusalName
from conformance.spec.partial import Settings

Path = tuple[str, ...]


class Finding(NamedTuple):
    value: Any
    saw: str
    """What shows it, for the comment beside its line."""
    usual: bool = False
    """It is the setting's default, and needs a line only where another resource differs."""
    assumed: bool = False
    """Nothing that the server did supports it, so it yields to what another resource showed."""


class Refused(NamedTuple):
    refusal: RefusalName | None
    cause: str
    response: Response
    typical: bool = True
    """Its status may be taken for that of the refusal. The others are for the run to judge."""


@dataclass
class Notes:
    given: Settings
    """What the target file says, itself or through the contract that it extends."""
    scope: list[str] | None
    """The areas to which the file confines this resource."""
    findings: dict[Path, Finding] = field(default_factory=dict)
    offers: dict[Path, Finding] = field(default_factory=dict)
    """Lines that are the user's to choose."""
    areas: dict[str, str] = field(default_factory=dict)
    """Each that is to be promised, with why."""
    doubted: dict[str, str] = field(default_factory=dict)
    """Of those, the ones whose failure may only show that the API never promised them."""
    key_is_id: bool = False
    remarks: list[str] = field(default_factory=list)
    refusals: list[Refused] = field(default_factory=list)

    def may_promise(self, area: str) -> bool:
        return self.scope is None or area in self.scope

    def given_at(self, setting: str) -> Any:
        section, _, name = setting.partition(".")
        return self.given.get(section, {}).get(name)

    def value(self, setting: str) -> Any:
        found = self.findings.get(_path(setting))
        return found.value if found else self.given_at(setting)

    def find(self, setting: str, value: Any, saw: str, *, usual: bool = False, assumed: bool = False) -> None:
        """What the user has written stays, whatever the server does."""
        if self.given_at(setting) is None:
            self.findings[_path(setting)] = Finding(value, saw, usual, assumed)

    def offer(self, setting: str, value: Any, why: str) -> None:
        if self.given_at(setting) is None:
            self.offers[_path(setting)] = Finding(value, why)

    def saw(
        self, refusal: RefusalName | None, response: Response, cause: str = "", *, typical: bool = True
    ) -> Response:
        self.refusals.append(Refused(refusal, cause or str(refusal), response, typical))
        return response

    @property
    def settings(self) -> Settings:
        settings = {name: dict(each) if isinstance(each, dict) else each for name, each in self.given.items()}
        for (section, name), finding in self.findings.items():
            settings.setdefault(section, {})[name] = finding.value
        return settings


def _path(setting: str) -> Path:
    return tuple(setting.split("."))
