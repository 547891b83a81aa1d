"""Plugins that the Waggle edge scheduler runs on its nodes."""
