"""The data, the model and the options that the PyTorch examples share."""

import argparse
import gzip
import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, TensorDataset

BATCH = 64
PEAK_RATE = 0.1


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    options.add_argument("--epochs", type=int, default=8)
    options.add_argument("--samples", type=int, help="use only so many training images")
    options.add_argument("--workers", type=int, default=1, help="of each rank's DataLoader")
    return options


def _read_idx(path: Path, limit: int | None) -> Tensor:
    if not path.exists():
        raise SystemExit(f"{path} is missing; install dataset-fashion-mnist, or pass --data")
    with gzip.open(path) as file:
        dimensions = file.read(4)[-1]
        count, *shape = (int.from_bytes(file.read(4), "big") for _ in range(dimensions))
        count = min(count, limit or count)
        data = bytearray(file.read(count * math.prod(shape)))
    return torch.frombuffer(data, dtype=torch.uint8).view(count, *shape)


def load(folder: Path, part: str, limit: int | None = None) -> TensorDataset:
    """The images and labels of the part "train" or "t10k"."""
    images = _read_idx(folder / f"{part}-images-idx3-ubyte.gz", limit)
    labels = _read_idx(folder / f"{part}-labels-idx1-ubyte.gz", limit)
    return TensorDataset(images, labels.long())


class Batches:
    """One rank's share of the images, drawn anew for each epoch."""

    def __init__(self, data: TensorDataset, rank: int, size: int, workers: int) -> None:
        self._share: DistributedSampler[int] = DistributedSampler(data, size, rank)
        batches = BatchSampler(self._share, BATCH, drop_last=False)
        self._loader = DataLoader(data, batch_size=None, sampler=batches, num_workers=workers)

    def __len__(self) -> int:
        return len(self._loader)

    def of_epoch(self, epoch: int) -> Iterator[list[Tensor]]:
        self._share.set_epoch(epoch)
        return iter(self._loader)


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(28 * 28, 256)
        self.output = nn.Linear(256, 10)

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.output(self.hidden(images.flatten(1) / 255 - 0.25).relu())
        return scores

    @torch.no_grad()
    def accuracy(self, data: TensorDataset) -> float:
        images, labels = data.tensors
        return (self.forward(images).argmax(1) == labels).float().mean().item()


def set_rate(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """Let the learning rate fall along a cosine as `progress` goes from 0 to 1."""
    for group in optimizer.param_groups:
        group["lr"] = PEAK_RATE * (1 + math.cos(math.pi * progress)) / 2
