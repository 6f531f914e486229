"""The messages of IBM's adaptive federated learning, with a simpler rule for tau than its own.

gradwire run -n 3 -- python adaptive_fl.py
"""

import numpy as np
from numpy.typing import NDArray

import gradwire

SERVER, SAMPLES, RATE, STEP_BUDGET, TAU_MAX = 0, 600, 0.1, 100, 20
FEATURES = np.random.default_rng(0).normal(size=(SAMPLES, 2))
LABELS = FEATURES @ np.array([2.0, -1.0])


def gradient(w: NDArray[np.float64], indices: NDArray[np.int64]) -> NDArray[np.float64]:
    x = FEATURES[indices]
    return np.asarray(x.T @ (x @ w - LABELS[indices]) / len(x))


def receive(inbox: gradwire.Inbox, peer: int) -> gradwire.Parcel:
    event = inbox.next(peer)
    if not isinstance(event, gradwire.Parcel):
        raise SystemExit(f"a rank has gone: {event}")
    return event


def serve(comm: gradwire.Communicator) -> None:
    inbox, outbox, clients = comm.inbox(), comm.outbox(), range(1, comm.size)
    shares = np.array_split(np.arange(SAMPLES), len(clients))
    for client, indices in zip(clients, shares, strict=True):
        outbox.send({"indices": indices}, client, type="setup")
    sizes = [len(share) for share in shares]
    w, tau, steps_left = np.zeros(2), 1, STEP_BUDGET
    while steps_left:
        steps_left -= tau
        outbox.send({"w": w, "tau": np.array(tau), "is_last": np.array(int(steps_left == 0))})
        answers = [receive(inbox, client) for client in clients]
        w = np.average([answer["w"] for answer in answers], axis=0, weights=sizes)
        gradients = np.array([answer["gradient"] for answer in answers])
        mean = np.average(gradients, axis=0, weights=sizes)
        delta = np.average(np.linalg.norm(gradients - mean, axis=1), weights=sizes)
        # Clients that agree can take more steps alone.
        tau = min(2 * tau if delta < np.linalg.norm(mean) else 1, TAU_MAX, steps_left)
    print("w", *(f"{weight:.2f}" for weight in w))


def work(comm: gradwire.Communicator) -> None:
    inbox, outbox = comm.inbox(peers=[SERVER]), comm.outbox(peers=[SERVER])
    indices, is_last = receive(inbox, SERVER)["indices"], False
    while not is_last:
        task = receive(inbox, SERVER)
        w, is_last = task["w"], bool(task["is_last"])
        first_gradient = gradient(w, indices)
        for _ in range(int(task["tau"])):
            w -= RATE * gradient(w, indices)
        outbox.send({"w": w, "gradient": first_gradient})
    outbox.flush()


if __name__ == "__main__":
    with gradwire.open() as comm:
        if comm.size < 2:
            raise SystemExit("there is no client; start at least two ranks")
        (serve if comm.rank == SERVER else work)(comm)
