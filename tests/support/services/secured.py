"""A private certificate authority, and a real broker with a listener for each way to get in."""

from contextlib import contextmanager
from types import SimpleNamespace

import trustme
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization

from phaseline.process.ports import free_port
from tests.support.running.servers import Kafka
from tests.support.services.infrastructure import broker_on_this_machine

PASSWORD = "hunter2 ,=:@%é"
PLAIN_PASSWORD = "hunter2-plain"
USERS = ("admin", "worker", "api", "collect", "topics", "stranger")
_PROTOCOLS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_SSL",
    "BARE": "SASL_PLAINTEXT",
    "MISADVERTISED": "SSL",
    "PLAINTEXT": "PLAINTEXT",
    "CONTROLLER": "PLAINTEXT",
}
_PROPERTIES = """\
advertised.listeners={advertised}
listener.security.protocol.map={protocols}
ssl.keystore.type=PEM
ssl.keystore.location={files.server}
ssl.truststore.type=PEM
ssl.truststore.location={files.ca}
ssl.principal.mapping.rules=RULE:^.*$/admin/
listener.name.mutual.ssl.client.auth=required
listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.login.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_admin="{plain}";
listener.name.login.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;
listener.name.login.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
listener.name.bare.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.bare.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin
num.network.threads=1
"""


def make_certificates(folder):
    """The server's is for 127.0.0.1, and not for `localhost`."""
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.example")
    key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None)
    as_java_reads_it = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    contents = {
        "ca": authority.cert_pem.bytes(),
        "other_ca": trustme.CA().cert_pem.bytes(),
        "server": key.private_bytes(*as_java_reads_it, serialization.NoEncryption())
        + server.cert_chain_pems[0].bytes(),
        "encrypted_key": key.private_bytes(*as_java_reads_it, serialization.BestAvailableEncryption(b"hunter2")),
        "client": client.cert_chain_pems[0].bytes(),
        "client_key": client.private_key_pem.bytes(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: str(folder / name) for name in contents})


@contextmanager
def secured_broker(folder, files):
    """Yields each listener's address. Kafka tells a client only of the listener that it came in by."""
    addresses = {name: f"127.0.0.1:{free_port()}" for name in _PROTOCOLS if name != "CONTROLLER"}
    advertised = addresses | {"MISADVERTISED": addresses["MISADVERTISED"].replace("127.0.0.1", "localhost")}
    properties = _PROPERTIES.format(
        advertised=",".join(f"{name}://{address}" for name, address in advertised.items()),
        protocols=",".join(map(":".join, _PROTOCOLS.items())),
        files=files,
        module="org.apache.kafka.common.security",
        plain=PLAIN_PASSWORD,
    )
    listeners = [f"{name}://{address}" for name, address in addresses.items() if name != "PLAINTEXT"]
    port = int(addresses["PLAINTEXT"].partition(":")[2])
    with broker_on_this_machine(folder, port, listeners=listeners, properties=properties) as address:
        admin = Kafka(address, "").admin
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            info = ScramCredentialInfo(mechanism, 4096)
            users = [UserScramCredentialUpsertion(user, info, PASSWORD.encode()) for user in USERS]
            for outcome in admin.alter_user_scram_credentials(users).values():
                outcome.result()
        yield addresses
