"""Credimi's emulator runs and pools, as Temporal records them."""
