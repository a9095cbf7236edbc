import pytest
from programs import Bus


@pytest.fixture
def bus():
    with Bus() as started:
        yield started
