"""Kubernetes pods. A pod's status decides its state, and Events only add facts."""
