"""Which declarations are in force, and how a worker keeps to them."""
