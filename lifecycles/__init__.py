"""Pure rules: state machines, probe verdicts, findings and the overview of troubles. No I/O and no clock."""
