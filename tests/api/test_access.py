import json
import re
import ssl
import subprocess

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from infoloop_client import AccessDenied, Client, Unavailable
from tests.loops import SPEC, Loop, motor_session
from tests.servers import Server


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    flags = ("--token-file", folder / "control", "--view-token-file", folder / "view", "--allowed-host", "Rig.example")
    with Server(*flags, "--log-level", "debug") as server:
        server.token_file = folder / "control"
        server.control, server.view = ((folder / name).read_text().strip() for name in ("control", "view"))
        yield server


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def handshake(server, path, **options):
    try:
        with connect(f"ws://127.0.0.1:{server.port}{path}", proxy=None, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize("host", ["evil.example", "127.0.0.1.evil.example", "localhost:port", "[", ""])
def test_an_unknown_host_is_refused(server, host):
    assert server.http.get("/v1/sessions", headers={"Host": host}).status_code == 400


@pytest.mark.parametrize("origin", ["http://evil.example", "http://127.0.0.1:1", "null"])
def test_other_sites_are_refused(server, origin):
    loop = Loop(server)
    assert server.http.post(f"{loop.path}/stop", headers={"Origin": origin}).status_code == 403
    assert handshake(server, f"{loop.path}/ws", origin=origin) == 403
    assert handshake(server, f"{loop.path}/ws", origin=server.url) == 101
    assert loop.get()["status"] == "running"


def test_health_may_be_asked_by_address_but_not_by_a_strange_name(guarded):
    statuses = [
        guarded.http.get("/healthz", headers={"Host": host}).status_code for host in ("192.0.2.7", "evil.example")
    ]
    assert statuses == [200, 400]


def test_a_named_host_is_allowed(guarded):
    assert guarded.http.get("/v1/sessions", headers={"Host": "rig.example:8000", **bearer(guarded.view)}).is_success


def test_every_route_needs_a_token_and_every_change_the_control_token(guarded):
    paths = guarded.http.get("/openapi.json", headers=bearer(guarded.view)).json()["paths"]
    routes = [
        (method.upper(), re.sub(r"{.*?}", "x", path)) for path in paths if path != "/healthz" for method in paths[path]
    ]
    for method, path in [*routes, ("GET", "/"), ("GET", "/docs"), ("GET", "/openapi.json")]:
        for headers in ({}, bearer("wrong"), bearer(guarded.control[:-1]), {"Authorization": b"Bearer \xe9"}):
            assert guarded.http.request(method, path, headers=headers).status_code == 401, path
        views = method == "GET" or path.endswith("/predict")
        assert (guarded.http.request(method, path, headers=bearer(guarded.view)).status_code != 403) == views, path


def test_only_the_control_token_steps(guarded):
    path = "/v1/sessions/x/ws"
    tokens = ({}, bearer(guarded.view), bearer(guarded.control))
    assert [handshake(guarded, path, additional_headers=headers) for headers in tokens] == [401, 403, 101]
    with Client(guarded.url, token_file=guarded.token_file) as owner, Client(guarded.url, token=guarded.view) as guest:
        session = motor_session(owner)
        with pytest.raises(AccessDenied, match="only view"):
            guest.attach(session.id).step([0, 0])
        assert session.step([0, 0]).t == 1


def test_a_browser_logs_in_once(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False, headers={"Origin": guarded.url}) as browser:
        assert browser.get("/docs", headers={"Accept": "text/html"}).headers["location"] == "/login"
        assert browser.post("/login", data={"token": "wrong"}).status_code == 401
        cookie = browser.post("/login", data={"token": guarded.view}).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert "SameSite=strict" in cookie
        assert guarded.view not in cookie
        assert (browser.get("/docs").status_code, browser.post("/v1/sessions", json=SPEC).status_code) == (200, 403)
        browser.post("/login", data={"token": guarded.control})
        assert browser.post("/v1/sessions", json=SPEC).status_code == 201
        browser.post("/logout")
        assert browser.get("/docs").status_code == 401


def test_tokens_stay_out_of_the_log_and_their_files_are_private(guarded):
    guarded.http.get(f"/v1/sessions?token={guarded.control}")
    handshake(guarded, f"/v1/sessions/x/ws?token={guarded.control}", additional_headers=bearer(guarded.control))
    guarded.http.post("/v1/sessions", json=SPEC, headers=bearer(guarded.control))
    events = [json.loads(line) for line in guarded.log.splitlines()]
    assert any(event["message"] == "session created" and event["session"] for event in events)
    assert all(event["level"] != "error" for event in events)
    assert guarded.control not in guarded.log
    assert guarded.token_file.stat().st_mode & 0o077 == 0


def test_tls_serves_a_client_that_trusts_the_certificate(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=rig"
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key], check=True
    )
    server = start_server(
        "--tls-cert", cert, "--tls-key", key, scheme="https", verify=ssl.create_default_context(cafile=cert)
    )
    with Client(server.url, ca_file=cert) as client:
        assert motor_session(client).step([0, 0]).t == 1
    with Client(server.url) as stranger, pytest.raises(Unavailable, match="certificate"):
        motor_session(stranger)
