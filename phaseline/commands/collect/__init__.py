"""`phaseline collect`: one module for each source, and what they share."""
