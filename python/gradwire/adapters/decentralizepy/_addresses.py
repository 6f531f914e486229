"""decentralizepy's file of addresses: a JSON object from machine id to host."""

import json
import os
from pathlib import Path

from gradwire._arguments import invalid


class Addresses:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        try:
            self._hosts = json.loads(Path(path).read_bytes())
        except ValueError as error:
            raise self._refusal(f"is not JSON ({error})") from error
        if not isinstance(self._hosts, dict):
            raise self._refusal("is not a JSON object")

    def host_of(self, machine: int) -> str:
        host = self._hosts.get(str(machine))
        if not isinstance(host, str) or len(host.split()) != 1:
            raise self._refusal(f"has no host for machine {machine}")
        return host.strip()

    def _refusal(self, fault: str) -> Exception:
        example = '{"0": "10.0.0.1", "1": "node2"}'
        return invalid(f"{self._path} {fault}; list every machine, as in {example}")
