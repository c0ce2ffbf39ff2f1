"""Print the dependencies, and those of the extras named, each pinned to its lowest version.

pip fails if these pins conflict, where a resolver would choose a higher version in silence.
"""

import sys
import tomllib
from pathlib import Path

pyproject = Path(__file__).parents[1] / "pyproject.toml"
project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
for requirement in project["dependencies"] + extras:
    print(requirement.replace(">=", "==", 1))
