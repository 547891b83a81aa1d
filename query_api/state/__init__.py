"""What the routes answer from: the live view in memory, and history behind it."""
