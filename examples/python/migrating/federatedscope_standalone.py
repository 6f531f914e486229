"""FederatedScope's standalone managers: each process plays some workers, from one inbox.

With one rank it is StandaloneCommManager's shared queue, and with more StandaloneDDPCommManager.

gradwire run -n 2 -- python federatedscope_standalone.py
"""

import numpy as np
from numpy.typing import NDArray

import gradwire

SERVER, CLIENTS, ROUNDS = 0, [1, 2, 3, 4], 10


class Workers:
    """Those of the server and the clients whose id is this rank's, modulo the job's size."""

    def __init__(self, comm: gradwire.Communicator) -> None:
        self.comm = comm
        # A rank that sends to itself needs a window for all that it sends before it receives.
        self.outbox = comm.outbox(window=2 * len(CLIENTS))
        self.inbox = comm.inbox(peers=range(comm.size))
        self.updates: list[NDArray[np.float64]] = []

    def send(self, type: str, receivers: list[int], round: int, model: NDArray[np.float64]) -> None:
        """One parcel goes to each process that plays a receiver."""
        ranks = {receiver % self.comm.size for receiver in receivers}
        arrays = {"receivers": np.array(receivers), "fc.weight": model}
        self.outbox.send(arrays, ranks, type=type, round=round)

    def serve(self, message: gradwire.Parcel) -> None:
        self.updates.append(message["fc.weight"])
        if len(self.updates) < len(CLIENTS):
            return
        model, self.updates = np.mean(self.updates, axis=0), []
        if message.round + 1 < ROUNDS:
            self.send("model_para", CLIENTS, message.round + 1, model)
        else:
            print(f"model {model[0]:.2f}")
            self.outbox.send(to=range(self.comm.size), type="finish")

    def train(self, client: int, message: gradwire.Parcel) -> None:
        """Go halfway to this client's optimum, which is its id."""
        self.send("model_para", [SERVER], message.round, (message["fc.weight"] + client) / 2)

    def run(self) -> None:
        if self.comm.rank == SERVER:
            self.send("model_para", CLIENTS, 0, np.zeros(3))
        while True:
            message = self.inbox.next()
            if isinstance(message, gradwire.SenderChange) and message.change == "died":
                raise SystemExit(f"rank {message.sender} has died")
            if not isinstance(message, gradwire.Parcel):
                continue
            if message.type == "finish":
                return self.outbox.flush()
            for worker in message["receivers"].tolist():
                if worker % self.comm.size != self.comm.rank:
                    continue
                if worker == SERVER:
                    self.serve(message)
                else:
                    self.train(worker, message)


if __name__ == "__main__":
    with gradwire.open() as comm:
        Workers(comm).run()
