"""Probes, verdict history and availability, for every kind that has a judge."""
