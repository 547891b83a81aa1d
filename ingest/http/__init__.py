"""The routes that producers use: event intake and the built-in schema registry."""
