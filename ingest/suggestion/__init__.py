"""Draft a lifecycle's declaration from an event log."""
