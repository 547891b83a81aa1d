"""What any long-running process needs: supervision, logs and ports."""
