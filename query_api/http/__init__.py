"""What the routes share: reading parameters and writing responses."""
