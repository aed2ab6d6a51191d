"""Tests that need Java, a server or a browser skip where it is missing, except in CI."""

import os

import pytest


def require(present, what):
    if present:
        return present
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")
