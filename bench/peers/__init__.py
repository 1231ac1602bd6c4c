"""One module a framework. Each function sets a task up and returns the calls to time: the ways of
doing it, of which the fastest counts. Importing a module must compute nothing, since the threads
that this starts would be missing in a copy of the process."""

from collections.abc import Callable

import numpy as np
from workloads import Network

Calls = list[Callable[[], object]]
Options = list[str]  # the words after the first in a name such as torch-compile-bf16


def training_data(network: Network, path: str) -> tuple[np.ndarray, np.ndarray]:
    """Scaled ahead of time, so that no peer pays for it in an epoch."""
    with np.load(path) as arrays:
        images = arrays["x_train"].reshape(-1, *network.shape).astype(np.float32)
        return images * np.float32(network.scale), arrays["y_train"].astype(np.int32)
