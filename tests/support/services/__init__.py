"""The servers and programs that tests run beside Phaseline, real or standing in."""
