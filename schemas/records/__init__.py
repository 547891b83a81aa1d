"""Each topic's newest record as a typed value.

A new schema version only adds fields with defaults, so filling in the defaults is the whole upcast.
"""
