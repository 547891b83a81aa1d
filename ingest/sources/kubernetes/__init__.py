"""A Kubernetes cluster's Pods and Events."""
