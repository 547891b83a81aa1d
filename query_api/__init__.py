"""The HTTP API: current state, probe verdicts and lists."""
