import pytest

# Optimizers and DDP import it on first use, which would otherwise happen in every fork.
pytest.importorskip("torch._dynamo")
