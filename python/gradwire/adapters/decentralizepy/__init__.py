"""decentralizepy on gradwire. In its config.ini:

[COMMUNICATION]
comm_package = gradwire.adapters.decentralizepy
comm_class = TCP
addresses_filepath = ip.json
"""

from gradwire.adapters.decentralizepy.communication import Communication

TCP = Communication
"""The name of upstream's class, so that only `comm_package` has to change."""

__all__ = ["TCP", "Communication"]
