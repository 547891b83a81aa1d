"""The queries that read history."""
