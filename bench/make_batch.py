"""make_batch.py FILE.npz ROWS ZEROS < SUMMARY: random rows for the columns that `tfcc check` lists.
ZEROS is the share of zeros in a column of bytes that are not indices."""

import re
import sys

import numpy as np

COLUMN = r"^(Input|Target) +(\w+): (\w+)(?:\[(.*)\])?(?:, from 0 to (\d+))?$"
RANDOM = np.random.default_rng(0)

path, rows, zeros = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
columns = {}
for role, name, kind, sizes, last in re.findall(COLUMN, sys.stdin.read(), re.MULTILINE):
    shape = [rows, *map(int, re.findall(r"\d+", sizes))]
    values: np.ndarray
    if last:
        values = RANDOM.integers(0, int(last) + 1, shape, np.int32)
    elif kind == "u8":
        values = RANDOM.integers(1, 256, shape, np.uint8) * (RANDOM.random(shape) >= zeros)
    else:
        values = RANDOM.random(shape, np.float32)
    columns[name if role == "Input" else "y"] = values
np.savez(path, allow_pickle=False, **columns)
