"""python -m peers.burgers SECONDS: models/burgers.model in PyTorch, with L-BFGS for its BFGS.
After each set of points it prints the seconds of training so far and the error, as JSON."""

import json
import sys
import time

import torch
from cole_hopf import POINTS, VISCOSITY, relative_error
from torch import nn

WIDTH, EXAMPLES, CANDIDATES = 20, 8192, 16
torch.manual_seed(0)
LAYERS = [nn.Linear(a, b) for a, b in zip([2] + 4 * [WIDTH], 4 * [WIDTH] + [1], strict=True)]
PARAMETERS = [parameter for layer in LAYERS for parameter in layer.parameters()]


def solve(x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    hidden = torch.stack([x, t], -1)
    for layer in LAYERS[:-1]:
        hidden = layer(hidden).tanh()
    return -torch.sin(torch.pi * x) + t * (1 - x * x) * LAYERS[-1](hidden)[..., 0]


def residual(points: torch.Tensor, trains: bool = True) -> torch.Tensor:
    x, t = (column.clone().requires_grad_() for column in points.unbind(-1))
    u = solve(x, t)
    u_x, u_t = torch.autograd.grad(u.sum(), [x, t], create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=trains)
    return u_t + u * u_x - VISCOSITY * u_xx


def draw_points() -> torch.Tensor:
    candidates = torch.rand(EXAMPLES, CANDIDATES, 2) * torch.tensor([2, 1]) - torch.tensor([1, 0])
    miss = torch.cat([residual(part, False).detach().abs() for part in candidates.split(512)])
    return candidates[torch.arange(EXAMPLES), torch.multinomial(miss + miss.mean(), 1)[:, 0]]


def train_on_new_points(optimizer: torch.optim.Optimizer, steps: int) -> None:
    points = draw_points()

    def evaluate() -> torch.Tensor:
        optimizer.zero_grad()
        loss = residual(points).square().mean()
        torch.autograd.backward(loss, inputs=PARAMETERS)
        return loss

    for _ in range(steps):
        optimizer.step(evaluate)


def main() -> None:
    for layer in LAYERS:
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)
    adam = torch.optim.Adam(PARAMETERS, 0.005, eps=1e-7, fused=True)
    lbfgs = torch.optim.LBFGS(
        PARAMETERS, 1, 250, 250, 0, 0, history_size=50, line_search_fn="strong_wolfe"
    )
    seconds, epochs = 0.0, 0
    while seconds < float(sys.argv[1]):
        start = time.perf_counter()
        train_on_new_points(*((adam, 100) if epochs < 10 else (lbfgs, 1)))
        seconds, epochs = seconds + time.perf_counter() - start, epochs + 1
        with torch.no_grad():
            u = solve(*torch.tensor(POINTS).float().unbind(-1)).numpy()
        print(json.dumps([seconds, relative_error(u)]), flush=True)


if __name__ == "__main__":
    main()
