"""The worker on Kafka: Faust, decoding, the changelog and the transitions topic."""
