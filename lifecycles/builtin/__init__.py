"""The lifecycles that every catalog has: heartbeats, retirements and silences."""
