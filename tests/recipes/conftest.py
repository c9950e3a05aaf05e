import os

import pytest


def pytest_runtestloop(session):
    if "SBX_LAB_HOST" not in os.environ and not session.config.option.collectonly:
        pytest.exit("These tests change the host that they run on. Use tests/run.", 2)
