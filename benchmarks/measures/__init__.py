"""One file for each measure. Each has `measure(bench)`, which yields figures and notes."""
