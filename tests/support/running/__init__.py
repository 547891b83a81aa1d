"""Ways to run Phaseline, break it, and read its answers."""
