"""The work behind the commands that look after data: verify, redrive, erase and backup."""
