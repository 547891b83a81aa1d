"""Events as bytes on Kafka: the framing, Avro, and users' own schemas."""
