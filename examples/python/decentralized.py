"""Train on Fashion-MNIST by averaging with neighbours. Kill any rank, and the others go on.

gradwire run -n 4 --keep-going -- python decentralized.py
gradwire run -n 4 --keep-going --restarts 1 -- python decentralized.py --codec int8
"""

import fashion_mnist
import torch
from torch.nn.functional import cross_entropy

from gradwire.torch import Decentralized


def main() -> None:
    parser = fashion_mnist.parser(__doc__)
    parser.add_argument("--graph", default="ring")
    parser.add_argument("--codec", default="none")
    parser.add_argument("--local-steps", type=int, default=1)
    options = parser.parse_args()

    training = fashion_mnist.load(options.data, "train", options.samples)
    test = fashion_mnist.load(options.data, "t10k")
    torch.manual_seed(0)
    classifier, mean = fashion_mnist.Classifier(), fashion_mnist.Classifier()
    optimizer = torch.optim.SGD(classifier.parameters(), momentum=0.9)

    with Decentralized(
        classifier, graph=options.graph, codec=options.codec, local_steps=options.local_steps
    ) as model:
        rank, size = model.communicator.rank, model.communicator.size
        batches = fashion_mnist.Batches(training, rank, size, options.workers)
        # A restarted rank has the others' count of steps.
        for epoch in range(model.steps // len(batches), options.epochs):
            for images, labels in batches.of_epoch(epoch):
                fashion_mnist.set_rate(optimizer, model.steps / (len(batches) * options.epochs))
                optimizer.zero_grad()
                cross_entropy(model(images), labels).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                model.step()
            mean.load_state_dict(model.mean_state_dict())
            if rank == model.ranks[0]:
                accuracy = mean.accuracy(test)
                print(
                    f"epoch {epoch + 1}: ranks {model.ranks}, accuracy {accuracy:.2%}", flush=True
                )


if __name__ == "__main__":
    main()
