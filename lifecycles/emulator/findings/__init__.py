"""What can look wrong with emulators, their runs, their pools and their hosts."""
