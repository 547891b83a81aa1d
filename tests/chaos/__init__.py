"""Keep a ledger of what was acknowledged, break things, and compare. `make chaos` runs it."""
