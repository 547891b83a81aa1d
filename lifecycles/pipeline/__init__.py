"""Pipelines that run once per CPU core, after the OpenTelemetry OTAP dataflow engine."""
