"""Say why Kafka cannot be reached. aiokafka's clients drop the cause, so this connects once more to see it."""

import asyncio
import ssl
from collections.abc import Sequence

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from phaseline.kafka.brokers import Brokers
from schemas.errors import Unavailable, UserError, tls_fault

_TIMEOUT_MS = 3_000

Address = tuple[str, int]


def _explained(error: Exception, brokers: Brokers, place: str) -> UserError | None:
    """None if nothing answers there. It is Unavailable where a broker that is restarting would look the same."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return UserError(f"Kafka at {place}: {tls_fault(error, 'kafka')}")
    if isinstance(error, errors.SaslAuthenticationFailed):
        return UserError(f"Kafka at {place} refused the login; check `kafka_username` and `kafka_password`")
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return UserError(f"Kafka at {place} does not offer this mechanism; check `kafka_sasl_mechanism`")
    if isinstance(error, errors.IllegalSaslStateError):
        return UserError(f"Kafka at {place} takes no SASL login on this port; check `kafka_security_protocol`")
    if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
        certificate = ", and whether it wants another client certificate (`kafka_cert_file`)" if brokers.tls else ""
        return Unavailable(
            f"Kafka at {place} hung up on {brokers.protocol};"
            f" check that `kafka_security_protocol` is that of this port{certificate}"
        )
    return None


async def _advertised_by(brokers: Brokers, address: Address) -> list[Address]:
    connection = await create_conn(*address, request_timeout_ms=_TIMEOUT_MS, **brokers.security_options())
    try:
        return [(host, port) for _, host, port, *_ in (await connection.send(MetadataRequest([]))).brokers]
    finally:
        connection.close()


async def _try(brokers: Brokers, addresses: Sequence[Address]) -> tuple[list[Address], UserError | None]:
    """What the first to answer advertises, and the first fault that can be explained."""
    outcomes = await asyncio.gather(*(_advertised_by(brokers, each) for each in addresses), return_exceptions=True)
    faults = (
        _explained(outcome, brokers, f"{host}:{port}")
        for (host, port), outcome in zip(addresses, outcomes, strict=True)
        if isinstance(outcome, Exception)
    )
    return next((each for each in outcomes if isinstance(each, list)), []), next(filter(None, faults), None)


async def why_unreachable(brokers: Brokers, error: Exception) -> UserError:
    advertised, fault = await _try(brokers, [(host, port) for host, port, _ in collect_hosts(list(brokers.addresses))])
    if advertised:
        _, fault = await _try(brokers, advertised)
    return fault or Unavailable(
        f"cannot reach Kafka at {','.join(brokers.addresses)} ({type(error).__name__}); start it, correct --kafka,"
        " or try `phaseline up --kafka local`"
    )
