"""Findings: pure rules over entities and a given time. None is ever stored."""
