"""TLS and logins to Kafka (real), to ClickHouse (the engine behind a stand-in) and to a registry (a stand-in)."""

import asyncio
import json
import re
import ssl
import threading
import time
from base64 import b64encode
from contextlib import closing
from dataclasses import astuple
from functools import partial
from http.server import HTTPServer
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from confluent_kafka.admin import AclBinding, AclBindingFilter

from history.database import Database
from lifecycles.shipped import SHIPPED
from phaseline.commands.collect.running import _KafkaSink
from phaseline.kafka.topics import ensure_topics
from phaseline.settings.connections import brokers_of, clickhouse_of, user_registry
from phaseline.settings.model import Settings
from schemas.errors import Unavailable, UserError, WrongCall
from schemas.events import from_json_object
from schemas.topics import Topics
from tests.support.inputs.events import plugin_event, unique
from tests.support.running.polling import Handler
from tests.support.running.servers import Kafka, command, until, until_folded
from tests.support.services.infrastructure import running_front
from tests.support.services.secured import PASSWORD, PLAIN_PASSWORD, make_certificates, secured_broker

PAGE = (Path(__file__).parents[2] / "docs/operators/connections.md").read_text()
TLS = {"kafka_security_protocol": "SSL", "kafka_ca_file": "ca"}
MUTUAL = {**TLS, "kafka_cert_file": "client", "kafka_key_file": "client_key"}
LOGIN = {"kafka_sasl_mechanism": "SCRAM-SHA-512", "kafka_username": "admin", "kafka_password": PASSWORD}
SASL_SSL = {**TLS, **LOGIN, "kafka_security_protocol": "SASL_SSL"}
SASL_PLAINTEXT = {**LOGIN, "kafka_security_protocol": "SASL_PLAINTEXT"}
PLAIN = {**SASL_SSL, "kafka_sasl_mechanism": "PLAIN", "kafka_password": PLAIN_PASSWORD}
CLICKHOUSE = {"clickhouse_username": "me", "clickhouse_password": PASSWORD, "clickhouse_ca_file": "ca"}
REGISTRY = {name.replace("clickhouse", "schema_registry"): value for name, value in CLICKHOUSE.items()}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def listeners(broker_jars, files, tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured"), files) as addresses:
        yield addresses


@pytest.fixture(scope="module")
def clickhouse(files, tmp_path_factory):
    with running_front(tmp_path_factory.mktemp("front"), files.server, f"me:{PASSWORD}") as port:
        yield f"https://127.0.0.1:{port}"


def with_paths(files, values):
    return {name: vars(files).get(value, value) if name.endswith("_file") else value for name, value in values.items()}


def variables(files, values):
    return {f"PHASELINE_{name.upper()}": value for name, value in with_paths(files, values).items()}


def collect(settings, run):
    async def main():
        sink = _KafkaSink(settings)
        try:
            await sink.send(
                [from_json_object(plugin_event(0, "queued", run, node="N2"), "plugin", time.time_ns())], wait=False
            )
        finally:
            await sink.close()

    asyncio.run(main())


def refusal(attempt, kind=UserError):
    with pytest.raises(kind) as raised:
        attempt()
    assert "hunter" not in str(raised.value)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def registry_of(settings):
    return user_registry(settings, Topics("phaseline", 1))


def test_every_setting_is_on_the_page():
    names = [name for name in Settings.model_fields if name.startswith(("kafka_", "clickhouse_", "schema_registry_"))]
    assert [name for name in names if name != "kafka_port" and f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"kafka_ca_file": "ca"}, "`kafka_ca_file` would be ignored"),
        ({"kafka_password": PASSWORD}, "`kafka_password` would be ignored"),
        ({**TLS, "kafka_username": "me"}, "`kafka_username` would be ignored"),
        ({**TLS, "kafka_sasl_mechanism": "PLAIN"}, "`kafka_sasl_mechanism` would be ignored"),
        ({**SASL_PLAINTEXT, "kafka_cert_file": "client"}, "`kafka_cert_file` would be ignored"),
        ({**TLS, "kafka_key_file": "client_key"}, "`kafka_key_file` would be ignored"),
        ({**SASL_SSL, "kafka_sasl_mechanism": None}, "needs `kafka_sasl_mechanism`"),
        ({**SASL_SSL, "kafka_password": ""}, "needs `kafka_password`"),
        ({**TLS, "kafka": "local"}, "has only PLAINTEXT"),
        ({**TLS, "kafka_ca_file": "missing"}, "`kafka_ca_file`: cannot read missing"),
        ({**TLS, "kafka_ca_file": "client_key"}, "holds no certificate"),
        ({**MUTUAL, "kafka_key_file": "server"}, "its own key"),
        ({**MUTUAL, "kafka_cert_file": "server", "kafka_key_file": "encrypted_key"}, "not encrypted"),
        ({**MUTUAL, "kafka_key_file": "missing"}, "No such file"),
        ({**CLICKHOUSE, "clickhouse": "http://127.0.0.1:8443"}, "`clickhouse_ca_file` would be ignored"),
        ({**CLICKHOUSE, "clickhouse": "https://me:hunter2@127.0.0.1"}, "not both"),
        ({"clickhouse": "https://127.0.0.1", "clickhouse_password": PASSWORD}, "`clickhouse_username` is not set"),
        ({"clickhouse": "https://127.0.0.1", "clickhouse_ca_file": "missing"}, "`clickhouse_ca_file`: cannot read"),
        ({"clickhouse": "https://me:hunter2@127.0.0.1?verify=false"}, "no `?` part"),
        ({**REGISTRY, "schema_registry": "http://127.0.0.1"}, "`schema_registry_ca_file` would be ignored"),
        (REGISTRY, "`schema_registry` is not set"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused_by_name(files, values, message):
    settings = Settings(**{"kafka": "127.0.0.1:1", **with_paths(files, values)})
    assert message in refusal(lambda: [way(settings) for way in (brokers_of, clickhouse_of, registry_of)], WrongCall)


def test_printing_a_connection_shows_no_password(files):
    urls = {"kafka": "127.0.0.1:1", "clickhouse": "https://127.0.0.1", "schema_registry": "http://me:hunter2@127.0.0.1"}
    settings = Settings(**urls, **with_paths(files, SASL_SSL | CLICKHOUSE))
    assert "hunter" not in repr([brokers_of(settings), clickhouse_of(settings), registry_of(settings)])


@pytest.mark.parametrize(
    ("listener", "values"),
    [
        ("TLS", TLS),
        ("MUTUAL", MUTUAL),
        ("LOGIN", PLAIN),
        ("LOGIN", {**SASL_SSL, "kafka_sasl_mechanism": "SCRAM-SHA-256"}),
        ("LOGIN", SASL_SSL),
        ("BARE", SASL_PLAINTEXT),
    ],
)
@pytest.mark.system
def test_a_collector_publishes_by_each_way_in(files, listeners, listener, values):
    settings = Settings(kafka=listeners[listener], topic_prefix="shared", partitions=1, **with_paths(files, values))
    asyncio.run(ensure_topics(brokers_of(settings), Topics("shared", 1)))

    async def published():
        async with AIOKafkaConsumer(bootstrap_servers=listeners["PLAINTEXT"]) as reader:
            return sum((await reader.end_offsets([TopicPartition("shared.plugin", 0)])).values())

    before = asyncio.run(published())
    collect(settings, "r")
    assert asyncio.run(published()) == before + 1


@pytest.mark.parametrize(
    ("listener", "values", "message"),
    [
        ("LOGIN", {**SASL_SSL, "kafka_password": "hunter3"}, "refused the login"),
        ("LOGIN", {**PLAIN, "kafka_password": "hunter3"}, "refused the login"),
        ("LOGIN", {**SASL_SSL, "kafka_ca_file": "other_ca"}, "its certificate is not trusted"),
        ("LOGIN", {**SASL_SSL, "kafka_ca_file": None}, "its certificate is not trusted"),
        ("LOGIN", {**SASL_SSL, "kafka_username": "stranger"}, "ACLs"),
        ("LOGIN", TLS, "hung up on SSL"),
        ("LOGIN", {}, "hung up on PLAINTEXT"),
        ("PLAINTEXT", SASL_SSL, "hung up on SASL_SSL"),
        ("TLS", SASL_SSL, "takes no SASL login"),
        ("MUTUAL", TLS, "`kafka_cert_file`"),
        ("MISADVERTISED", TLS, "not valid for 'localhost'"),
        ("BARE", {**SASL_PLAINTEXT, "kafka_sasl_mechanism": "PLAIN"}, "check `kafka_sasl_mechanism`"),
    ],
)
@pytest.mark.system
def test_each_way_of_not_getting_into_kafka_is_explained(files, listeners, listener, values, message):
    settings = Settings(kafka=listeners[listener], **with_paths(files, values))
    assert message in refusal(lambda: collect(settings, "r"))


@pytest.mark.system
def test_a_wrong_password_ends_a_command_with_one_line(files, listeners, tmp_path):
    wrong = variables(files, {**SASL_SSL, "kafka_password": "hunter3"})
    done = command("up", "--kafka", listeners["LOGIN"], "--data-dir", tmp_path, "--port", 0, **wrong)
    advice = "check `kafka_username` and `kafka_password`"
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"phaseline: Kafka at {listeners['LOGIN']} refused the login; {advice}\n"


def grant_what_the_page_lists(kafka):
    bindings = []
    for user, on_topics, on_group in re.findall(r"^\| `phaseline (\w+)[^|]*\|([^|]*)\|([^|]*)\|$", PAGE, re.M):
        for kind, name, pattern, operations in (
            ("TOPIC", f"{kafka.prefix}.", "PREFIXED", on_topics),
            ("GROUP", f"{kafka.prefix}.workers", "LITERAL", on_group),
        ):
            for operation in re.findall(r"\w+", operations):
                bindings.append(AclBinding(kind, name, pattern, f"User:{user}", "*", operation, "ALLOW"))
    for outcome in kafka.admin.create_acls(bindings).values():
        outcome.result()
    every = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    until(lambda: set(bindings) <= set(kafka.admin.describe_acls(every).result()), "the ACLs")


@pytest.mark.system
def test_a_deployment_runs_on_sasl_ssl_and_https_with_the_documented_acls(files, listeners, clickhouse, launch):
    kafka = Kafka(listeners["PLAINTEXT"], unique("secured"))
    grant_what_the_page_lists(kafka)
    shared = {"kafka": listeners["LOGIN"], "topic_prefix": kafka.prefix, "clickhouse": clickhouse, "partitions": "1"}

    def as_user(user):
        return {**shared, **SASL_SSL, **CLICKHOUSE, "kafka_username": user}

    worker = launch("worker", wait=False, **variables(files, as_user("worker")))
    api = launch("api", **variables(files, as_user("api")))
    worker.ready()
    api.post(plugin_event(0, "queued", "posted"))
    collect(Settings(**with_paths(files, as_user("collect"))), "collected")
    until_folded(api)
    assert sorted(api.sql("SELECT run FROM plugin_runs")) == [("collected",), ("posted",)]
    assert len(api.items("plugin-runs", closed=False)) == 2
    assert (worker.stop(), api.stop()) == (0, 0)
    assert not re.search("hunter|Traceback|ERROR", worker.output + api.output)

    for arguments in (["repartition", "--partitions", 2], ["rewind"]):
        done = command("topics", *arguments, **variables(files, as_user("topics")))
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.system
def test_a_worker_that_may_not_join_its_group_ends_with_one_line(files, listeners, clickhouse):
    kafka = Kafka(listeners["PLAINTEXT"], unique("secured"))
    grant_what_the_page_lists(kafka)
    places = {"kafka": listeners["LOGIN"], "topic_prefix": kafka.prefix, "clickhouse": clickhouse, "partitions": "1"}
    as_api = {**places, **SASL_SSL, **CLICKHOUSE, "kafka_username": "api"}
    done = command("worker", "--port", 0, **variables(files, as_api))
    assert done.returncode == 1
    assert re.fullmatch(r"phaseline: Kafka failed the worker: GroupAuthorizationFailedError.*\n", done.stderr)


@pytest.mark.parametrize(
    ("host", "values", "message"),
    [
        ("127.0.0.1", {"clickhouse_password": "hunter3"}, "Authentication failed"),
        ("127.0.0.1", {"clickhouse_ca_file": "other_ca"}, "its certificate is not trusted"),
        ("127.0.0.1", {"clickhouse_ca_file": None}, "check `clickhouse_ca_file`"),
        ("localhost", {}, "not valid for 'localhost'"),
    ],
)
def test_each_way_of_not_getting_into_clickhouse_is_explained(files, clickhouse, host, values, message):
    settings = Settings(clickhouse=clickhouse.replace("127.0.0.1", host), **with_paths(files, CLICKHOUSE | values))
    with closing(Database.remote(SHIPPED, *astuple(clickhouse_of(settings)))) as database:
        assert message in refusal(lambda: database.rows("SELECT 1"), Unavailable)


class _Registry(Handler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["authorization"] != f"Basic {b64encode(f'me:{PASSWORD}'.encode()).decode()}":
            self.answer(401, json.dumps({"error_code": 401, "message": "Unauthorized"}).encode())
        elif self.path.startswith("/moved"):
            self.send_response(307)
            self.send_header("location", f"http://127.0.0.1:{self.server.server_port}/")
            self.end_headers()
        else:
            self.answer(200, json.dumps({"schema": '"string"'}).encode())

    do_POST = do_GET


@pytest.fixture
def http_server():
    with HTTPServer(("127.0.0.1", 0), _Registry) as server:
        server.asked = []
        yield server
        server.shutdown()


def serve(server, certificate=None):
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    return f"https://127.0.0.1:{server.server_port}"


def look_up(files, url, **values):
    settings = Settings(schema_registry=url, **with_paths(files, REGISTRY | values))
    return asyncio.run(user_registry(settings, Topics("t", 1)).writer(7, "plugin"))


def test_https_is_never_spoken_in_the_clear_whatever_the_port(files, http_server):
    url = serve(http_server)
    with closing(
        Database.remote(SHIPPED, *astuple(clickhouse_of(Settings(clickhouse=url, **with_paths(files, CLICKHOUSE)))))
    ) as database:
        assert "check that this port has TLS" in refusal(lambda: database.rows("SELECT 1"))
    assert "check that this port has TLS" in refusal(lambda: look_up(files, url))
    assert http_server.asked == []


def test_the_registry_is_reached_with_a_private_authority_and_a_login(files, http_server):
    url = serve(http_server, files.server)
    assert look_up(files, url)
    assert http_server.asked == ["/schemas/ids/7"]
    for address, values, message in (
        (url, {"schema_registry_password": "hunter3"}, "check `schema_registry_username` and"),
        (url, {"schema_registry_ca_file": "other_ca"}, "check `schema_registry_ca_file`"),
        (url.replace("127.0.0.1", "localhost"), {}, "not valid for 'localhost'"),
        (f"{url}/moved", {}, "redirects from https:// to http://"),
    ):
        assert message in refusal(partial(look_up, files, address, **values), Unavailable)
