"""Random numbers from a SplitMix64 generator."""

from collections.abc import Iterator
from typing import Any


def split_mix(seed: int) -> Iterator[int]:
    while True:
        z = seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def shuffle(order: Any, draws: Iterator[int]) -> None:
    for i in range(1, len(order)):
        j = next(draws) * (i + 1) >> 64
        order[i], order[j] = order[j], order[i]
