"""`phaseline status`."""
