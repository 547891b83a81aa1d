"""The Waggle edge scheduler's plugin runs."""
