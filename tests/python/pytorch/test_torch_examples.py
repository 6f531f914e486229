"""The examples, under real launchers and with forked DataLoader workers."""

import re
import sys
from pathlib import Path

import pytest
from ranks import PATIENCE, free_port, run

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples" / "python"
RUNNER = HERE / "run_example.py"

pytestmark = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="needs dataset-fashion-mnist"
)


def numbers(name, output):
    return [float(number) for number in re.findall(rf"{name} ([\d.]+)", output)]


@pytest.mark.parametrize(
    ("options", "epochs", "accuracy"),
    [("--samples 3000", 2, 65), pytest.param("", 8, 87, marks=pytest.mark.long)],
    ids=["short", "full"],
)
def test_ddp_under_torchrun_gives_gloos_losses(options, epochs, accuracy):
    ways = ["--backend gloo", "--backend gradwire", "--codec topk:0.01+int8"]
    runs = [f"{way} --epochs {epochs} {options}" for way in ways]
    place = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [sys.executable, "-m", "torch.distributed.run", *place, RUNNER, EXAMPLES / "ddp.py"]
    output = run([*command, *runs], timeout=epochs * 2 * PATIENCE, GLOO_SOCKET_IFNAME="lo")
    print(output)
    losses = numbers("loss", output)
    gloo, ours, compressed = (losses[i * epochs : (i + 1) * epochs] for i in range(len(ways)))
    assert len(losses) == len(ways) * epochs
    assert ours == pytest.approx(gloo, abs=2e-6)
    assert compressed != gloo
    assert min(numbers("accuracy", output)[epochs - 1 :: epochs]) >= accuracy


@pytest.mark.parametrize(
    ("size", "step", "options", "epochs", "accuracy"),
    [(3, 20, "--samples 3000", 3, 65), pytest.param(4, 400, "", 8, 87, marks=pytest.mark.long)],
    ids=["short", "full"],
)
def test_decentralized_training_survives_a_killed_rank(size, step, options, epochs, accuracy):
    launcher = ["gradwire", "run", "-n", str(size), "--keep-going", "--"]
    program = [
        sys.executable,
        RUNNER,
        EXAMPLES / "decentralized.py",
        f"--epochs {epochs} {options}",
    ]
    output = run([*launcher, *program], None, epochs * 2 * PATIENCE, DIE_AT=f"0:{step}")
    print(output)
    assert "Traceback" not in output
    assert f"epoch 1: ranks {list(range(size))}" in output
    assert f"epoch {epochs}: ranks {list(range(1, size))}" in output
    assert numbers("accuracy", output)[-1] >= accuracy
