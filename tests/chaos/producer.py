"""An outside producer that gets every record delivered, or fails with a reason."""

import time
from itertools import count

_MAX_UNDELIVERED = 50_000
_RENEW_SECONDS = 20
_GIVE_UP_SECONDS = 150  # No fault keeps Kafka away that long.


class PatientProducer:
    """librdkafka's, which is replaced whenever it has delivered nothing for a while.

    The last broker to shut down can answer that the cluster has no brokers. librdkafka then drops all that it knows,
    and sometimes never connects again, nor reports an error (confluentinc/librdkafka#5301).
    """

    def __init__(self, kafka, name, **config):
        self._kafka, self._name, self._config = kafka, name, config
        self._undelivered, self._numbers, self._last_error = {}, count(), None
        self._connect()
        self._delivered_at = self._connected_at

    def _connect(self):
        patient = {"message.timeout.ms": 0, "log_level": 0, "compression.type": "lz4", "reconnect.backoff.max.ms": 500}
        self._client = self._kafka.producer(**patient, **self._config, error_cb=self._note)
        self._connected_at = time.monotonic()

    def _note(self, error):
        self._last_error = error.str()

    def _hand_over(self, number):
        topic, value, key, then, _ = self._undelivered[number]

        def delivered(error, _):
            assert not error, f"the harness's {self._name} producer failed a record for {topic}: {error}"
            del self._undelivered[number]
            self._delivered_at = time.monotonic()
            then()

        self._client.produce(f"{self._kafka.prefix}.{topic}", value, key, on_delivery=delivered)

    def produce(self, topic, value, key, then, resent=None):
        """Calls `then` once Kafka has acknowledged the record, and `resent` each time that it may get a second copy."""
        self.drain_to(_MAX_UNDELIVERED)
        if not self._undelivered:
            self._delivered_at = time.monotonic()
        self._undelivered[number := next(self._numbers)] = topic, value, key, then, resent
        self._hand_over(number)

    def poll(self, seconds=0):
        self._client.poll(seconds)
        if not self._undelivered:
            return
        now = time.monotonic()
        assert now - self._delivered_at < _GIVE_UP_SECONDS, (
            f"the harness's {self._name} producer holds {len(self._undelivered):,} records, and has delivered none"
            f" in {_GIVE_UP_SECONDS} s; its last error was: {self._last_error}"
        )
        if now - max(self._delivered_at, self._connected_at) > _RENEW_SECONDS:
            self._connect()
            for number, (*_, resent) in self._undelivered.items():
                self._hand_over(number)
                if resent:
                    resent()

    def drain_to(self, records):
        while len(self._undelivered) > records:
            self.poll(0.1)
