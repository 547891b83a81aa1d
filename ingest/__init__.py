"""Foreign formats to events, and events to a log."""
