"""Kubernetes pods, workloads and nodes. An object's status decides its state, and Events only add facts."""
