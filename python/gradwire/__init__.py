"""Messages, collectives and neighbour averaging between the ranks of a training job.

    with gradwire.open() as comm:
        x = comm.zeros(1_000_000)
        comm.gossip(x, graph="ring", codec="int8").average(x)

docs/python.md is the manual. `gradwire.torch` has the PyTorch backend.
"""

from gradwire import _native
from gradwire._arguments import ANY_PEER, ANY_TAG, Array
from gradwire._native import Status
from gradwire.coder import Coder
from gradwire.communicator import Communicator, open
from gradwire.errors import (
    AccessError,
    BusyError,
    ClosedError,
    DamagedError,
    Error,
    ExistsError,
    InvalidArgumentError,
    MismatchError,
    NoDataError,
    NoDeviceError,
    NoMajorityError,
    NotFiniteError,
    NotFoundError,
    OutOfMemoryError,
    RankLostError,
    RowRangeError,
    TooLargeError,
    WaitTimeoutError,
)
from gradwire.gossip import Gossip
from gradwire.graphs import Graph, GraphFacts
from gradwire.library import names, set_log_level, setting
from gradwire.members import Member, RankState
from gradwire.parcels import EpochEnd, Inbox, Outbox, Parcel, SenderChange
from gradwire.requests import Request
from gradwire.store import Store, Table, TableInfo, describe_table_file

__version__ = _native.version()

__all__ = [
    "ANY_PEER",
    "ANY_TAG",
    "AccessError",
    "Array",
    "BusyError",
    "ClosedError",
    "Coder",
    "Communicator",
    "DamagedError",
    "EpochEnd",
    "Error",
    "ExistsError",
    "Gossip",
    "Graph",
    "GraphFacts",
    "Inbox",
    "InvalidArgumentError",
    "Member",
    "MismatchError",
    "NoDataError",
    "NoDeviceError",
    "NoMajorityError",
    "NotFiniteError",
    "NotFoundError",
    "OutOfMemoryError",
    "Outbox",
    "Parcel",
    "RankLostError",
    "RankState",
    "Request",
    "RowRangeError",
    "SenderChange",
    "Status",
    "Store",
    "Table",
    "TableInfo",
    "TooLargeError",
    "WaitTimeoutError",
    "describe_table_file",
    "names",
    "open",
    "set_log_level",
    "setting",
]
