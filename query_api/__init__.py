"""The HTTP API: states, verdicts, findings and history, with the change feed, metrics, SQL port and web page."""
