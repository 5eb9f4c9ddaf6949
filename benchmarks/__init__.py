"""Races Braid against its peers; see docs/benchmarks.md."""
