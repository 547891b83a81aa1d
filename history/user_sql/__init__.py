"""Queries that users write. They may read history and nothing else."""
