"""The settings: what they are, where they come from, and the connections that they describe."""
