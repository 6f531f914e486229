"""FedScale's aggregator and executors. The aggregator pushes events, so nobody pings.

gradwire run -n 3 -- python fedscale_rounds.py
"""

import numpy as np
from numpy.typing import NDArray

import gradwire

AGGREGATOR, CLIENTS, CLIENTS_PER_ROUND, ROUNDS = 0, 20, 4, 15
TRUE_WEIGHTS = np.array([1.0, -2.0, 3.0])


def train(client: int, weights: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """Local steps of least squares. Returns the new weights and the number of samples."""
    x = np.random.default_rng(client).normal(size=(30 + client, len(weights)))
    y = x @ TRUE_WEIGHTS
    for _ in range(5):
        weights = weights - 0.2 * x.T @ (x @ weights - y) / len(x)
    return weights, len(x)


def next_parcel(inbox: gradwire.Inbox) -> gradwire.Parcel:
    event = inbox.next()
    if not isinstance(event, gradwire.Parcel):
        raise SystemExit(f"a rank has gone: {event}")
    return event


def aggregate(comm: gradwire.Communicator) -> None:
    inbox, outbox = comm.inbox(), comm.outbox()
    executors = sorted(next_parcel(inbox).sender for _ in range(comm.size - 1))
    weights, random = np.zeros_like(TRUE_WEIGHTS), np.random.default_rng(0)
    for round in range(ROUNDS):
        outbox.send({"weights": weights}, type="update_model", round=round)
        for turn, client in enumerate(random.choice(CLIENTS, CLIENTS_PER_ROUND, replace=False)):
            executor = executors[turn % len(executors)]
            outbox.send({"client": np.array(client)}, executor, type="client_train", round=round)
        uploads = [next_parcel(inbox) for _ in range(CLIENTS_PER_ROUND)]
        samples = [int(upload["samples"]) for upload in uploads]
        weights = np.average([upload["weights"] for upload in uploads], axis=0, weights=samples)
    outbox.send(type="terminate_executor")
    outbox.flush()
    print("weights", *(f"{weight:.2f}" for weight in weights))


def execute(comm: gradwire.Communicator) -> None:
    inbox, outbox = comm.inbox(peers=[AGGREGATOR]), comm.outbox(peers=[AGGREGATOR])
    outbox.send(type="register")
    while (event := next_parcel(inbox)).type != "terminate_executor":
        if event.type == "update_model":
            model = event["weights"]
        else:
            weights, samples = train(int(event["client"]), model)
            upload = {"weights": weights, "samples": np.array(samples)}
            outbox.send(upload, type="upload_model", round=event.round)


if __name__ == "__main__":
    with gradwire.open() as comm:
        if comm.size < 2:
            raise SystemExit("there is no executor; start at least two ranks")
        (aggregate if comm.rank == AGGREGATOR else execute)(comm)
