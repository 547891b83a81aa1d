"""The contract with producers: Avro schemas, topics, keys and the wire format."""
