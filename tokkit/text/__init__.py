"""Everyday jobs on plain text: chunking it, healing a prompt's end, and encoding a fragment."""
