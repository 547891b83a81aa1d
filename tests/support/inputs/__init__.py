"""Events, records and files to feed it."""
