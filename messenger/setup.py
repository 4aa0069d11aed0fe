"""Builds pyteems without its compiled core, and without the libraries that only the rest needs.

It has the whole package's name, so installing either one replaces the other.
"""

import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from setuptools import find_packages, setup

BRIDGE = {"slixmpp"}

whole = tomllib.loads(Path("../pyproject.toml").read_text(encoding="utf-8"))
project = whole["project"]
# What the linter keeps the messenger from importing is what its wheel does without.
(unused,) = (
    set(contract["forbidden_modules"])
    for contract in whole["tool"]["importlinter"]["contracts"]
    if contract.get("id") == "messenger"
)
required = {Requirement(line).name.replace("-", "_"): line for line in project["dependencies"]}

# A build folder that stayed would put deleted modules into later wheels.
with tempfile.TemporaryDirectory() as scratch:
    setup(
        name=project["name"],
        version=f"{project['version']}+messenger",
        description="The messenger of pyteems alone, in pure Python",
        license_expression=project["license"],
        python_requires=project["requires-python"],
        classifiers=["Operating System :: POSIX", "Topic :: Communications :: Chat"],
        install_requires=[line for name, line in required.items() if name not in unused | BRIDGE],
        extras_require={"bridge": [required[name] for name in sorted(BRIDGE)]},
        entry_points={"console_scripts": [f"{k} = {v}" for k, v in project["scripts"].items()]},
        packages=find_packages("..", include=["pyteems", "pyteems.*"]),
        package_dir={"pyteems": "../pyteems"},
        package_data={"pyteems": ["py.typed"]},
        options={"build": {"build_base": scratch}},
    )
