"""DGL's SamplerSender and SamplerReceiver: rank 0 trains on what the other ranks sample.

gradwire run -n 3 -- python dgl_sampler.py
"""

import numpy as np

import gradwire

TRAINER, EPOCHS, NODES, SEEDS, FANOUT = 0, 2, 1000, 8, 3


def sample(comm: gradwire.Communicator) -> None:
    random = np.random.default_rng(comm.rank)
    with comm.outbox(peers=[TRAINER]) as outbox:
        for epoch in range(EPOCHS):
            # Samplers need not send equally many: an epoch ends when each has said so.
            for _ in range(2 * comm.rank):
                flow = {
                    "node_mapping": random.choice(NODES, SEEDS * (1 + FANOUT), replace=False),
                    "layer_offsets": np.array([0, SEEDS * FANOUT, SEEDS * (1 + FANOUT)]),
                }
                outbox.send(flow, type="nodeflow", round=epoch)
            outbox.end_epoch(epoch)
        outbox.flush()


def train(comm: gradwire.Communicator) -> None:
    with comm.inbox() as inbox:
        for epoch in range(EPOCHS):
            seeds = [flow["node_mapping"][flow["layer_offsets"][1] :] for flow in inbox.epoch()]
            print(f"epoch {epoch}: {len(seeds)} flows, {sum(map(len, seeds))} seeds")


if __name__ == "__main__":
    with gradwire.open() as comm:
        (train if comm.rank == TRAINER else sample)(comm)
