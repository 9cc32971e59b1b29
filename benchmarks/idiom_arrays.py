"""The arrays that the idioms of ``idioms.txt`` name."""

import numpy as np

N = 500_000

#: For each name, a function that makes the array from a random generator.
ARRAYS = {
    **dict.fromkeys(["x", "y"], lambda rng: rng.random(N) + 0.5),
    **dict.fromkeys(["a", "b"], lambda rng: rng.random((700, 700)) + 0.5),
    **dict.fromkeys(["v", "w"], lambda rng: rng.random(700)),
    **dict.fromkeys(["p", "q"], lambda rng: rng.random((150_000, 3))),
    **dict.fromkeys(["z", "zz"], lambda rng: rng.random((500, 500)) + 1j * rng.random((500, 500))),
    "u": lambda rng: rng.random((80, 80, 80)),
    "cells": lambda rng: rng.random((300, 300, 5)),
    "tensors": lambda rng: rng.random((50_000, 3, 3)) + np.eye(3),
    "elements": lambda rng: rng.random((20_000, 20)),
    "operator": lambda rng: rng.random((20, 20)),
    "points": lambda rng: rng.random((600, 3)),
    "single": lambda rng: rng.random((700, 700), np.float32),
    "image": lambda rng: rng.integers(0, 256, (500, 500, 3), np.uint8),
    "mask": lambda rng: rng.random((700, 700)) < 0.5,
    "n": lambda rng: rng.integers(1, 1000, N),
    "small": lambda rng: rng.integers(1, 1000, N, np.int32),
    "index": lambda rng: rng.permutation(N),
    "order": lambda rng: rng.permutation(700),
    "triangles": lambda rng: rng.integers(0, 150_000, (100_000, 3)),
    "grid": lambda rng: np.linspace(0, 2, 1000),
    **dict.fromkeys(["f", "g"], lambda rng: rng.random(N, np.float32) + 0.5),
    "z32": lambda rng: (rng.random((500, 500)) + 1j * rng.random((500, 500))).astype(np.complex64),
    "spinors": lambda rng: rng.random((30_000, 2, 2)) + 1j * rng.random((30_000, 2, 2)),
    "counts": lambda rng: rng.integers(0, 100, (400, 400), np.int32),
    "samples": lambda rng: rng.integers(-3000, 3000, N, np.int16),
    "flags": lambda rng: rng.random(N) < 0.01,
    "tall": lambda rng: rng.random((10_000, 100)),
    "wide": lambda rng: rng.random((8, 60_000)),
    "blocks": lambda rng: rng.random((500, 16, 16)) + 16 * np.eye(16),
    "slabs": lambda rng: rng.random((40, 64, 64)),
    "square": lambda rng: rng.random((1024, 1024)),
    "cube": lambda rng: rng.random((64, 64, 128), np.float32),
    "fields": lambda rng: rng.random((12, 10, 50, 6, 20)),
    "photo": lambda rng: rng.integers(0, 256, (1200, 1600), np.uint8),
    "few": lambda rng: rng.random((8, 10_000), np.float32),
    "many": lambda rng: rng.random((10_000, 1000), np.float32),
}
