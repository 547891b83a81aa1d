"""What a stream's owner does between commits: rebuilds and retention."""
