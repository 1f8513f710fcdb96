"""Requests generated from the OpenAPI schema, well formed or not, never make the server fail."""

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.loops import Loop


def fuzz(operation, session_id):
    @given(operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
    @settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    def run(case):
        if case.path.startswith("/v1/sessions/"):
            case.path_parameters["id"] = session_id
        case.call_and_validate(checks=[not_a_server_error, response_schema_conformance], timeout=120)

    run()


def test_no_request_fails_the_server(start_server):
    server = start_server()
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 20
    for operation in operations:
        fuzz(operation, Loop(server).run(20).id)
    assert '"level":"error"' not in server.log
