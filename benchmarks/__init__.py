"""Each kernel timed beside its peers. Run `python -m benchmarks`."""
