"""What is wrong, with one line for each cause."""
