"""The suite that judges the operations of an OpenAPI document. Without one it loads no schemathesis."""

from __future__ import annotations

import threading
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from conformance.authoring.api import Api
from conformance.authoring.context import RunContext, Scope
from conformance.authoring.requirements import Requirement
from conformance.driver.driver import Driver
from conformance.engine.suite import Suite
from conformance.errors import NoEvidence
from conformance.history.messages import Request
from conformance.openapi import document
from conformance.openapi.document import Document, DocumentError
from conformance.spec.loading import TargetError
from conformance.transport.sender import Sending

if TYPE_CHECKING:
    from conformance.suites.openapi.fuzzing import FuzzRun


class OpenApiSuite(Suite):
    def __init__(self) -> None:
        self._document: Document | None = None
        self._fuzz_run: FuzzRun | None = None
        self._lock = threading.Lock()

    def judges(self, requirement: Requirement) -> bool:
        return requirement.area == "schema" and requirement.built_in

    def load(self, driver: Driver) -> None:
        location, source = driver.target.openapi, driver.source
        if location and document.is_file(location, source.directory):
            try:
                self._keep(driver, document.from_file(source.directory / location))
            except DocumentError as error:
                raise TargetError(source.path, [("openapi", f"{location}: {error}")]) from None

    def prepare(self, run: RunContext, due: list[Requirement]) -> list[str]:
        driver, location = run.driver, run.driver.target.openapi
        if due and location and self._document is None:
            address = location if document.is_url(location) else driver.target.base_url + location
            try:
                self._keep(driver, document.load(address, lambda each: _get(driver, each)))
            except (DocumentError, NoEvidence, ValueError) as error:
                return [f"openapi: {location}: {error}"]
        return []

    def _keep(self, driver: Driver, read: Document) -> None:
        from conformance.suites.openapi.routes import describe_for

        describe_for(driver.target, read)
        self._document = read

    def hand_over(self) -> Any:
        return self._document and asdict(self._document)

    def take_over(self, prepared: Any) -> None:
        self._document = prepared and Document(**prepared)

    def api(self, scope: Scope, resource: str) -> SchemaApi:
        return SchemaApi(scope, resource, self)

    def fuzz_run(self, api: Api) -> FuzzRun:
        """The first requirement to ask carries it out, and the others wait for it."""
        from conformance.suites.openapi.fuzzing import Fuzzer

        with api.run.driver.sender.governor.aside(), self._lock:
            if self._document is None:
                raise NoEvidence("the OpenAPI document could not be used")
            if self._fuzz_run is None:
                self._fuzz_run = Fuzzer(api.run, self._document, api.name).run()
                api.scope.borrowed.append(sum(visit.requests for visit in self._fuzz_run.visits))
            return self._fuzz_run


class SchemaApi(Api):
    def __init__(self, scope: Scope, name: str, suite: OpenApiSuite) -> None:
        super().__init__(scope, name)
        self._suite = suite

    def fuzz_run(self) -> FuzzRun:
        return self._suite.fuzz_run(self)


def _get(driver: Driver, address: str) -> bytes:
    base = driver.target.base_url
    path, caller = (address.removeprefix(base), "owner") if address.startswith(base + "/") else (address, "")
    exchange = driver.send_upkeep(Request("GET", path), caller, "openapi", Sending(repeatable=True)).exchange
    if exchange.status != 200:
        raise DocumentError(f"GET {address} got {exchange.error or exchange.status}")
    return exchange.content
