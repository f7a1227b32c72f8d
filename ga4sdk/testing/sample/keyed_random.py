"""Stateless random numbers, so that the simulation of one date can recompute what a user did on another."""

import zlib
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np
import numpy.typing as npt

type NumpyArray = npt.NDArray[Any]


@attrs.frozen(eq=False)
class KeyedRandom:
    """A vector of random number generators, one per element of `keys`.

    Each draw is a pure function of the key and a `salt` string. Changing a salt changes the sample for every seed.
    """

    keys: NumpyArray

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        return cls(_mix_bits(np.array([seed % 2**64], np.uint64) + 1))

    def __getitem__(self, index: Any) -> KeyedRandom:
        return KeyedRandom(self.keys[index])

    def derive_children(self, child_ids: NumpyArray | int) -> KeyedRandom:
        """Derive an independent generator for each pair of key and child id, with NumPy broadcasting."""
        return KeyedRandom(_mix_bits(self.keys + np.asarray(child_ids).astype(np.uint64)))

    def draw_uniform(self, salt: str) -> NumpyArray:
        """Draw floats in [0, 1)."""
        return (self.derive_children(zlib.crc32(salt.encode()) << 32).keys >> 11) / 2.0**53

    def draw_bool(self, salt: str, probability: NumpyArray | float) -> NumpyArray:
        return self.draw_uniform(salt) < probability

    def draw_int(self, salt: str, stop: int) -> NumpyArray:
        """Draw integers in [0, `stop`)."""
        return (self.draw_uniform(salt) * stop).astype(np.int64)

    def draw_index(self, salt: str, weights: Sequence[float] | NumpyArray) -> NumpyArray:
        """Draw indexes into `weights`, each with a probability proportional to its weight."""
        bounds = np.cumsum(weights)
        return np.asarray(np.searchsorted(bounds, self.draw_uniform(salt) * bounds[-1], side="right"))


def _mix_bits(keys: NumpyArray) -> NumpyArray:
    """Apply the SplitMix64 finalizer."""
    keys = (keys ^ (keys >> 30)) * 0xBF58476D1CE4E5B9
    keys = (keys ^ (keys >> 27)) * 0x94D049BB133111EB
    return np.asarray(keys ^ (keys >> 31))
