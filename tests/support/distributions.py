"""Plugins as pip leaves them, for a process that has their folder on its path."""


def install(folder, distribution, plugin, code):
    """Version 1.2 of a distribution, whose one module is a plugin with this code."""
    module = distribution.replace("-", "_")
    (folder / f"{module}.py").write_text(code)
    (record := folder / f"{module}-1.2.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.2\n")
    (record / "entry_points.txt").write_text(f"[tokkit]\n{plugin} = {module}\n")
