"""What releases have promised: the public surface, and stored data of each format."""
