"""Hashes: of facts, for fingerprints, and of a pixel's place, for random numbers that no window can change."""

import hashlib

import numpy as np


def digest(facts: object) -> str:
    """Of plain values, or of bytes."""
    content = facts if isinstance(facts, bytes | memoryview) else repr(facts).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def draw_at(rows: np.ndarray, columns: np.ndarray, seed: int = 0) -> np.ndarray:
    """A uniform number in [0, 1) for each pixel."""
    place = (rows.astype(np.uint64) << np.uint64(32)) + columns.astype(np.uint64)
    key = _mix(np.array([seed + 1], np.uint64))
    return (_mix(place + key) >> np.uint64(11)) * 2.0**-53


def _mix(bits: np.ndarray) -> np.ndarray:
    """The output function of the SplitMix64 generator."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
