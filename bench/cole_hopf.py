"""The exact solution of models/burgers.model, on the grid of Raissi et al. (2019)."""

import numpy as np

VISCOSITY = 0.01 / np.pi
POINTS = np.stack(np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 0.99, 100)), -1).reshape(
    -1, 2
)


def solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """By the Cole-Hopf transform it is a weighted mean of the start, here by Gauss-Hermite."""
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    y = x[:, None] - np.sqrt(4 * VISCOSITY * t)[:, None] * nodes
    weights = weights * np.exp(-np.cos(np.pi * y) / (2 * np.pi * VISCOSITY))
    return np.asarray(-(np.sin(np.pi * y) * weights).sum(1) / weights.sum(1))


EXACT = solution(*POINTS.T)


def relative_error(u: np.ndarray) -> float:
    return float(np.linalg.norm(u.ravel() - EXACT) / np.linalg.norm(EXACT))
