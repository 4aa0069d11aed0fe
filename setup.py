"""Has setuptools build the extension with CMake. The metadata is in pyproject.toml."""

import os

from setuptools import setup

if os.environ.get("TEEMS_SKIP_EXTENSION"):
    # The Makefile runs CMake itself, so that one compilation serves the extension and GoogleTest.
    setup()
else:
    setup(cmake_source_dir="core")
