"""`phaseline notify`: a client of the public API that tells people what is wrong."""
