"""One folder for each system that Phaseline can watch.

`translate` turns its records into events, `client` talks to it, and `collector` follows it.
"""
