"""gradwire beside its peers, in one run. scripts/compare starts it; docs/performance.md explains."""
