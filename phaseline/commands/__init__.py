"""One module for each command. `phaseline.cli` puts them together."""
