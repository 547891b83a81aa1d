"""The change feed, as Server-Sent Events."""
