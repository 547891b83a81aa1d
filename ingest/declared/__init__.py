"""Read other systems' records, from files and requests, as events of a declared lifecycle."""
