"""What changes history other than a commit: backups, deletions, rebuild requests and topic bindings."""
