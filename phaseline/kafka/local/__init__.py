"""Apache Kafka on this machine, for `--kafka local` and the tests."""
