import pytest

import gradwire


@pytest.fixture
def alone():
    """A job of one rank."""
    with gradwire.open(rank=0, size=1, key="unused", op_timeout=60) as comm:
        yield comm
