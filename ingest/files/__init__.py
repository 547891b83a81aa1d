"""Read files of any known format as events."""
