"""The machine and the versions that a run's figures belong to."""

import importlib.metadata
import re
import shutil
from pathlib import Path

from comparison.launch import Failure, Site, mpi_version, rows_in, run

PYTHON_PEERS = {"torch": "PyTorch (Gloo, topk)", "pyzmq": "pyzmq", "pypiquant": "pi-quant"}
DEBIAN_PEERS = {"libucx0": "UCX", "dpdk-dev": "DPDK", "perftest": "perftest", "gcc": "gcc"}


def first_cores(build: Path) -> list[str]:
    (info,) = rows_in(run([build / "gradwire", "info", "--json"]))
    if len(info["cores"]) < 2:
        raise Failure("two physical cores are needed, and this process may use one")
    return [str(core[0]) for core in info["cores"][:2]]


def versions() -> dict[str, str]:
    found = {"Open MPI": mpi_version()}
    for package, name in DEBIAN_PEERS.items() if shutil.which("dpkg-query") else ():
        version = run(["sh", "-c", f"dpkg-query -W -f '${{Version}}' {package} 2>/dev/null || :"])
        found[name] = re.sub(r"^\d+:|[-+].*", "", version)
    for package, name in PYTHON_PEERS.items():
        found[name] = next((d.version for d in importlib.metadata.distributions(name=package)), "")
    return {name: version for name, version in found.items() if version}


def facts(site: Site) -> dict[str, str]:
    (info,) = rows_in(run([site.build / "gradwire", "info", "--json"]))
    cpu = dict(re.findall(r"^(.+?): +(.+)$", run(["env", "LC_ALL=C", "lscpu"]), re.MULTILINE))
    details = [f"{name} {cpu[name]}" for name in ("CPU family", "Model", "L3 cache") if name in cpu]
    kernel = re.sub("-.*", "", info["host"]["kernel"])
    virtual = f", in a {cpu['Hypervisor vendor']} guest" if "Hypervisor vendor" in cpu else ""
    return {
        "CPU": f"{info['cpu']['model']}; {', '.join(details)}",
        "System": f"Linux {kernel} with {len(info['cores'])} cores{virtual}",
        "Ranks' CPUs": " and ".join(site.cpus) + " on " + (" and ".join(site.hosts) or "one host"),
        "gradwire": f"{info['version']}, with {info['kernels']} kernels",
        "Peers": "; ".join(f"{name} {version}" for name, version in versions().items()),
    }
