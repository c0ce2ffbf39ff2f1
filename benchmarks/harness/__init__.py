"""tokkit beside its peers. docs/reference/benchmark.md has the method, and run.py runs it."""
