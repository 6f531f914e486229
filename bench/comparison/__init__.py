"""gradwire beside its peers, in one run. See scripts/compare and docs/performance.md."""
