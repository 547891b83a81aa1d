"""What every lifecycle is made of, and the fold that runs it. Nothing here names a domain."""
