"""A Kubernetes cluster's pods, workloads and nodes, and the Events about them."""
