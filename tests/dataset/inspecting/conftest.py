from functools import cache

import pytest

from tests.dataset.every_recipe import build_layout


@pytest.fixture(autouse=True)
def _width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture(scope="session")
def layout(tmp_path_factory):
    """Builds a layout by its name, once. Tests must leave the dataset as it is."""
    return cache(lambda name: build_layout(tmp_path_factory.mktemp(name), name))
