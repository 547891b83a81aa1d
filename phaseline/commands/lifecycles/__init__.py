"""`phaseline lifecycles`."""
