"""Train on Fashion-MNIST with DistributedDataParallel.

torchrun --standalone --nproc-per-node 2 ddp.py
torchrun --standalone --nproc-per-node 2 ddp.py --backend gloo --codec topk:0.01+int8
"""

import fashion_mnist
import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

import gradwire.torch


def main() -> None:
    parser = fashion_mnist.parser(__doc__)
    parser.add_argument("--backend", default="gradwire")
    parser.add_argument("--codec", help="compress the gradients, as with int8 or topk:0.01")
    options = parser.parse_args()

    dist.init_process_group(options.backend)
    rank, size = dist.get_rank(), dist.get_world_size()
    training = fashion_mnist.load(options.data, "train", options.samples)
    test = fashion_mnist.load(options.data, "t10k")
    batches = fashion_mnist.Batches(training, rank, size, options.workers)

    torch.manual_seed(0)
    classifier = fashion_mnist.Classifier()
    model = DistributedDataParallel(classifier)
    if options.codec:
        gradwire.torch.compress_gradients(model, options.codec)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)

    for epoch in range(options.epochs):
        total = torch.zeros(())
        for step, (images, labels) in enumerate(batches.of_epoch(epoch)):
            fashion_mnist.set_rate(optimizer, (epoch + step / len(batches)) / options.epochs)
            optimizer.zero_grad()
            loss = cross_entropy(model(images), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total += loss.detach()
        dist.all_reduce(total)
        if rank == 0:
            mean, accuracy = total / (size * len(batches)), classifier.accuracy(test)
            print(f"epoch {epoch + 1}: loss {mean:.6f}, accuracy {accuracy:.2%}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
