"""`benchmark`: fixed tasks and budgets under a version, with the reference results."""

from skyjo_agents.benchmarking.results import Benchmark, Benchmarks, Figure, Score, SeedScore, reference
from skyjo_agents.benchmarking.scoring import benchmark

__all__ = ["Benchmark", "Benchmarks", "Figure", "Score", "SeedScore", "benchmark", "reference"]
