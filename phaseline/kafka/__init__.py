"""Set Kafka up: topics, their binding to history, and a local broker."""
