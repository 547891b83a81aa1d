"""ClickHouse's HTTP protocol in front of the embedded engine, which cannot listen by itself."""
