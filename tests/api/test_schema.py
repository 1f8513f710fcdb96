"""Requests generated from the OpenAPI schema, well formed or not, never make the server fail."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.loops import Loop
from tests.servers import Server


@pytest.fixture(scope="module")
def fuzzed():
    """A server of its own, since these requests delete things."""
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def openapi(fuzzed):
    config = schemathesis.Config.from_dict({"phases": {"coverage": {"enabled": False}}, "cache": {"enabled": False}})
    return schemathesis.openapi.from_url(f"{fuzzed.url}/openapi.json", config=config)


@pytest.fixture
def session_id(fuzzed):
    return Loop(fuzzed).run(20).id


schema = schemathesis.pytest.from_fixture("openapi")


@schema.parametrize()
@settings(max_examples=15, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
def test_no_request_fails_the_server(case, session_id):
    if case.path.startswith("/v1/sessions/") and case.method != "DELETE":
        case.path_parameters["id"] = session_id
    case.call_and_validate(checks=[not_a_server_error, response_schema_conformance], timeout=120)
