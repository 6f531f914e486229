"""The graphs that ranks average over, apart from any job. See docs/graphs.md."""

from dataclasses import dataclass

from gradwire import _native


@dataclass(frozen=True)
class GraphFacts:
    """A rank's degree is the number of other ranks that it hears in a round."""

    least_degree: int
    greatest_degree: int
    mean_degree: float
    edges: int
    directed: bool
    changing: bool
    period: int
    """After so many rounds it repeats: 1 if it is fixed, 0 if it never does."""
    connected: bool
    keeps_mean: bool
    spectral_gap: float
    """The share of the ranks' disagreement that a round removes in the long run."""
    gap_is_estimate: bool


class Graph:
    """The graph that `Communicator.gossip` would use in a job of `size` ranks."""

    def __init__(self, graph: str, size: int, seed: int = 0) -> None:
        self._handle = _native.topology_open(graph, size, seed)

    def facts(self) -> GraphFacts:
        return GraphFacts(*_native.topology_describe(self._handle))

    def sources(self, rank: int, round: int = 0) -> dict[int, float]:
        """Whom a rank hears, each with its weight in the mix. The rank keeps the rest."""
        return dict(_native.topology_edges(self._handle, False, rank, round))

    def targets(self, rank: int, round: int = 0) -> dict[int, float]:
        """Whom a rank tells, each with the share of its mass under push-sum."""
        return dict(_native.topology_edges(self._handle, True, rank, round))
