import signal
from contextlib import ExitStack
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from infoloop_client import Client
from tests.servers import Postgres, Server, postgres_programs

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server():
    """A real server that all tests share."""
    with Server() as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def start_server():
    """Starts servers of the test's own, with the arguments of `Server`."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Server(*flags, **options))


@pytest.fixture(scope="session")
def postgres_server():
    if not (postgres_programs() and find_spec("psycopg")):
        pytest.skip("needs PostgreSQL's server programs and the cluster extra")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URL of an empty PostgreSQL database."""
    return postgres_server.new_database()
