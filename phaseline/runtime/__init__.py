"""Start the parts of a server, and join them."""
