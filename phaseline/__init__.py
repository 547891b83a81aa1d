"""The command line, settings and wiring. No Python module of Phaseline is public API."""
