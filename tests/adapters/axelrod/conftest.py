from importlib import import_module

import pytest


@pytest.fixture(scope="session")
def axl():
    return import_module("axelrod")


@pytest.fixture(scope="session")
def adapter():
    return import_module("counterplay.adapters.axelrod")
