"""The lifecycles that every catalog has: heartbeats and retirements."""
