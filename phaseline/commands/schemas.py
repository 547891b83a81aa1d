"""`phaseline schemas`."""

from schemas.catalog import SCHEMAS


def schemas() -> None:
    """List the Avro schemas."""
    for schema in SCHEMAS.values():
        print(f"{schema.id}  {schema.topic}.v{schema.version}")
