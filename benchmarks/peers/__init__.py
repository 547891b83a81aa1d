"""What Phaseline is measured against. Each is a program, and stops cleanly on SIGTERM."""
