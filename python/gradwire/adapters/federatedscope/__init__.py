"""FederatedScope's distributed mode on gradwire.

Call `install()` before the server or client is made, or run an unchanged script with

    python -m gradwire.adapters.federatedscope federatedscope/main.py --cfg server.yaml
"""

from gradwire.adapters.federatedscope.installing import install
from gradwire.adapters.federatedscope.manager import CommManager

__all__ = ["CommManager", "install"]
