"""Fold batches of events into history, late and repeated ones included."""
