"""`benchmark`: fixed tasks and budgets under a version, with the reference results."""

from skyjo_agents.benchmarking.entry import benchmark
from skyjo_agents.benchmarking.results import Benchmark, Benchmarks, Figure, Score, SeedScore, reference
from skyjo_agents.benchmarking.standings import Difference

__all__ = ["Benchmark", "Benchmarks", "Difference", "Figure", "Score", "SeedScore", "benchmark", "reference"]
