"""Lifecycles that users declare in the config file, and their compiler to ordinary ones."""
