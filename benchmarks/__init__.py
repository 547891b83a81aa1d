"""Benchmarks. They are run by hand, and never as tests."""
