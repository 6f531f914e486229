"""What the adapters' tests have in common."""

import contextlib
import json
import secrets
import socket

from ranks import PATIENCE

from gradwire.adapters.decentralizepy import TCP


@contextlib.contextmanager
def reserved_port():
    """A rank can listen there, but meanwhile the kernel gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def job_settings():
    return {
        "key": secrets.token_hex(16),
        "job": secrets.token_hex(8),
        "op_timeout": PATIENCE,
        "peer_timeout": 60,
    }


class Machines:
    """A mapping of decentralizepy's, with so many nodes on each machine."""

    def __init__(self, each):
        self.each = each

    def get_uid(self, rank, machine_id):
        return rank if rank < 0 else machine_id * self.each + rank

    def get_machine_and_rank(self, uid):
        return (uid, 0) if uid < 0 else (uid % self.each, uid // self.each)


class Cluster:
    """Makes decentralizepy's nodes, on two machines that are both on loopback."""

    def __init__(self, folder, port):
        self.path = folder / "ip.json"
        self.path.write_text(json.dumps({"0": "127.0.0.1", "1": "localhost"}))
        self.keywords = {"offset": port - 1, **job_settings()}
        self.made = []

    def node(self, uid, count=2, **keywords):
        mapping = Machines((count + 1) // 2)
        rank, machine = mapping.get_machine_and_rank(uid)
        keywords = {"addresses_filepath": str(self.path), **self.keywords, **keywords}
        self.made.append(TCP(rank, machine, mapping, count, **keywords))
        return self.made[-1]

    def nodes(self, count=2, **keywords):
        return [self.node(uid, count, **keywords) for uid in range(count)]
