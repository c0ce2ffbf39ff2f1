"""The engines, which run a Spec: a C++ kernel, and the same algorithms in Python."""
