"""Packaging. The three top-level source folders install under the corpusmill name."""

from setuptools import find_packages, setup

LAYERS = ("pipelines", "transforms", "schemas")

own = find_packages(include=["corpusmill*"], exclude=[f"corpusmill.{name}*" for name in LAYERS])
layered = find_packages(include=[f"{name}*" for name in LAYERS])

setup(
    packages=own + [f"corpusmill.{name}" for name in layered],
    package_dir={"corpusmill": "corpusmill"} | {f"corpusmill.{name}": name for name in LAYERS},
    package_data={"corpusmill": ["py.typed"], "corpusmill.views": ["*.html", "*.css"]},
)
