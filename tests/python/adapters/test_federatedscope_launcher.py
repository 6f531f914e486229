"""`python -m` and install(), on a stand-in that has FederatedScope's module and class names."""

import sys
from concurrent.futures import ThreadPoolExecutor

from adapter_jobs import job_settings, reserved_port
from ranks import run

LAUNCHER = [sys.executable, "-m", "gradwire.adapters.federatedscope"]

WORKER = """
from types import SimpleNamespace

gRPCCommManager = None

class Monitor(list):
    track_upload_bytes = track_download_bytes = list.append

class {name}:
    def __init__(self, port):
        self._monitor = Monitor()
        self._cfg = SimpleNamespace(asyn=SimpleNamespace(use={is_asynchronous}))
        # FederatedScope's default role, which a script that makes its own workers leaves alone.
        cfg = SimpleNamespace(role="client", grpc_compression="gzip")
        self.comm_manager = gRPCCommManager(host="127.0.0.1", port=port, client_num=1, cfg=cfg)
"""

MAIN = """
import sys
from federatedscope.core.message import Message
from federatedscope.core.workers.client import Client
from federatedscope.core.workers.server import Server
from gradwire.adapters.federatedscope import install

def message(receiver, content):
    return Message(msg_type="", sender=0, receiver=receiver, state=0, content=content, timestamp=0)

if __name__ == "__main__":
    role, port = sys.argv[1:]
    if role == "--server":
        worker = Server(port)
        worker.comm_manager.add_neighbors(1, worker.comm_manager.receive().content)
        worker.comm_manager.send(message(1, "model"))
    else:
        install()  # A second time.
        worker = Client(1)
        worker.comm_manager.add_neighbors(0, f"127.0.0.1:{port}")
        worker.comm_manager.send(message(0, "127.0.0.1:1"))
        print(worker.comm_manager.receive().content)
    print(len(worker._monitor), worker.comm_manager.keep_going)
"""


def test_an_unchanged_script_runs_on_gradwire(tmp_path):
    workers = tmp_path / "federatedscope" / "core" / "workers"
    workers.mkdir(parents=True)
    (workers / "server.py").write_text(WORKER.format(name="Server", is_asynchronous=True))
    (workers / "client.py").write_text(WORKER.format(name="Client", is_asynchronous=False))
    (workers.parent / "message.py").write_text("from types import SimpleNamespace as Message")
    (tmp_path / "main.py").write_text(MAIN)
    job = {f"GW_{name.upper()}": str(value) for name, value in job_settings().items()}
    with reserved_port() as port, ThreadPoolExecutor(2) as pool:
        server, client = (
            pool.submit(run, [*LAUNCHER, tmp_path / "main.py", role, str(port)], **job)
            for role in ("--server", "--client")
        )
        assert (server.result(), client.result()) == ("2 True\n", "model\n2 False\n")


def test_a_missing_script_is_named(tmp_path):
    assert "no file" in run([*LAUNCHER, tmp_path / "absent.py"], status=2)
