"""Translate the Temporal histories of Credimi's workflows into emulator events. No I/O and no SDK."""

from ingest.sources.temporal.translate.exports import history_events, is_history, is_listed_workflow

__all__ = ["history_events", "is_history", "is_listed_workflow"]
