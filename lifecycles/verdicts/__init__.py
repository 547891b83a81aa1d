"""Verdicts: whether something is live and ready, by a policy on the states of its members."""
