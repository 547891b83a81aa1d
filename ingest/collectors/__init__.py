"""Collectors: each watches one kind of system, and hands JSON events to an Outbox."""
