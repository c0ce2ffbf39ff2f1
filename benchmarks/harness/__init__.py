"""tokkit beside its peers. docs/performance.md states the method, and run.py is the command."""
