"""Print the package's requirements, and those of the named extras, at their lowest versions."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[1].split(",")]
for requirements in project["dependencies"], *extras:
    for requirement in requirements:
        print(requirement.replace(">=", "==", 1))
