import json
import os
import signal
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from history.database import Database
from lifecycles.shipped import SHIPPED
from schemas.errors import UserError
from tests.support.inputs.events import unique
from tests.support.running.servers import Kafka, Server
from tests.support.running.with_clock import Watcher
from tests.support.services import infrastructure
from tests.support.services.sharing import ReusedHistory, shared_by_processes

# No shrinking: against the engine it takes minutes.
_UNSHRUNK = [Phase.explicit, Phase.generate]
settings.register_profile(
    "seeded", phases=_UNSHRUNK, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# A shell's background job ignores Ctrl-C, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # before -m leaves any out
def pytest_collection_modifyitems(items):
    for item in items:
        if len(targets := {"system", "packaging", "clients"} & {marker.name for marker in item.iter_markers()}) > 1:
            raise pytest.UsageError(f"{item.nodeid} would run in several make targets: {', '.join(sorted(targets))}")


def pytest_report_header():
    return f"servers: {'containers' if infrastructure.docker_runs() else 'the local broker and chDB (no Docker)'}"


@pytest.fixture(scope="session")
def broker_jars():
    try:
        infrastructure.broker_jars()
    except UserError as error:
        if os.environ.get("PHASELINE_REQUIRE_SERVERS"):
            raise
        pytest.skip(f"no Kafka: {error}")


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """One for all of xdist's workers. Tests keep apart by their topics' prefixes."""
    if infrastructure.docker_runs():
        start = infrastructure.broker_in_docker
    else:
        request.getfixturevalue("broker_jars")
        start = partial(infrastructure.broker_on_this_machine, tmp_path_factory.mktemp("broker"))
    worker, own_folder = os.environ.get("PYTEST_XDIST_WORKER"), tmp_path_factory.getbasetemp()
    with shared_by_processes(own_folder.parent / "broker", worker, start) if worker else start() as address:
        yield address


@pytest.fixture
def kafka(broker):
    return Kafka(broker, unique("test"))


@pytest.fixture
def launch(tmp_path):
    """Starts servers, and stops those still running when the test ends."""
    with ExitStack() as running:

        def start(*arguments, wait=True, **options):
            server = Server(tmp_path, *arguments, **options)
            running.callback(server.stop)
            return server.ready() if wait else server

        yield start


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    # A process can hold only one embedded engine.
    with closing(Database.embedded(SHIPPED, tmp_path_factory.mktemp("chdb"))) as database:
        yield database


@pytest.fixture(scope="session")
def reused_history(engine):
    return ReusedHistory(engine)


@pytest.fixture
def database(reused_history):
    return reused_history.emptied()


@pytest.fixture
def watcher(database):
    return Watcher(database)


@pytest.fixture(scope="session")
def conformance():
    """Other people's records and expected results, which are not ours to ship."""
    folder = os.environ.get("PHASELINE_CONFORMANCE_DIR")
    if not folder:
        pytest.skip("PHASELINE_CONFORMANCE_DIR is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def vectors(conformance):
    return lambda name: [json.loads(line) for line in (conformance / "pipelines" / name).read_text().splitlines()]
