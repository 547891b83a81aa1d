"""History in ClickHouse: migrations, views, the writer and the readers."""
