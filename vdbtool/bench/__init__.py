"""Benchmarks. Each checks its result before it times it, and gives rows of plain numbers."""
