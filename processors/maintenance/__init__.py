"""What a stream's owner does besides committing."""
