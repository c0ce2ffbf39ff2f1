"""Running a Jinja chat template within bounds, and tracing where its output came from."""
