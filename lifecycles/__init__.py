"""Pure rules: state machines, aggregated phases and probe verdicts. No I/O and no clock."""
