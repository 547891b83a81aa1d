"""The work behind the commands that look after data: verify, redrive and backup."""
