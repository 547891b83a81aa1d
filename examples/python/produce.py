"""Report that one core is running. Usage: produce.py BROKERS REGISTRY_URL TOPIC CORE"""

import sys
import time

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

if len(sys.argv) != 5:
    sys.exit(__doc__)
brokers, registry_url, topic, core = sys.argv[1:]
registry = SchemaRegistryClient({"url": registry_url})
serialize = AvroSerializer(registry, registry.get_latest_version(f"{topic}-value").schema.schema_str)
producer = Producer({"bootstrap.servers": brokers})
names = {"engine": "edge", "group": "logs", "pipeline": "main", "core": int(core)}
errors = []

for sequence, event_type in enumerate(["Admitted", "Ready"]):
    event = {"time": time.time_ns(), "sequence": sequence, "type": event_type, "source": "python", **names}
    value = serialize(event, SerializationContext(topic, MessageField.VALUE))
    producer.produce(topic, value, "pipeline.edge.logs.main", on_delivery=lambda error, _: errors.append(error))

if producer.flush(30) or any(errors):
    sys.exit(f"Kafka did not take the events: {errors or 'no answer'}")
