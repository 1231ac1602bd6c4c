"""Trains the surrogate from Python, and saves weights that a simulation's library loads."""

from pathlib import Path

import numpy as np
import tfcc

flows = np.random.default_rng(0).uniform(size=(4096, 2))
speed, density = flows.T

net = tfcc.compile(Path(__file__).with_name("drag.model"))
net.fit(flows, density * speed**2 / 2, epochs=30, lr=0.003, verbose=False)
net.save_weights("drag.safetensors")
print(f"{net.predict([[0.8, 0.5]])[0, 0]:.4f}")
