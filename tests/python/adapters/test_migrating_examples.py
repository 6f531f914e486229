import sys
from pathlib import Path

import pytest
from ranks import run

EXAMPLES = Path(__file__).parents[3] / "examples" / "python" / "migrating"


@pytest.mark.parametrize(
    ("name", "ranks", "output"),
    [
        ("fedscale_rounds", 3, "weights 1.00 -2.00 3.00\n"),
        ("dgl_store", 4, "first column 41 1 2 2 3 3 4 4\n"),
        ("dgl_sampler", 3, "epoch 0: 6 flows, 48 seeds\nepoch 1: 6 flows, 48 seeds\n"),
        ("adaptive_fl", 3, "w 2.00 -1.00\n"),
        ("federatedscope_standalone", 1, "model 2.50\n"),
        ("federatedscope_standalone", 3, "model 2.50\n"),
    ],
)
def test_example(name, ranks, output):
    program = [sys.executable, EXAMPLES / f"{name}.py"]
    assert output in run(["gradwire", "run", "-n", str(ranks), "--", *program])
