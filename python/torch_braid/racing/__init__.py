"""Races Braid against its peers, for `braid bench`, the demo and the benchmark suites."""
