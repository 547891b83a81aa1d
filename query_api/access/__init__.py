"""Who may ask a server what."""
