"""The OTAP dataflow engine's pipelines."""
