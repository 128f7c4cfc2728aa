from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans and yardsticks, for tests marked `real_data`."""
    return Path(__file__).resolve().parents[2] / "shared"
