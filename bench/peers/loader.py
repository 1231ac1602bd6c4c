"""loader.py FOLDER train|load: prints the seconds of PyTorch's first epoch of models/photos.model
on a folder of pictures, or of its DataLoader alone. Starting Python and importing are not timed."""

import os
import sys
import time

import torch
from torch import nn
from torchvision import datasets, transforms


def main() -> None:
    folder, mode = sys.argv[1:]
    layers: list[nn.Module] = []
    for inputs, filters in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(inputs, filters, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters())
    began = time.perf_counter()
    steps = [transforms.Resize((64, 64)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    pictures = datasets.ImageFolder(folder, transforms.Compose(steps))
    workers = len(os.sched_getaffinity(0))
    for images, labels in torch.utils.data.DataLoader(pictures, 32, True, num_workers=workers):
        if mode == "train":
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            torch.autograd.backward(loss)
            optimizer.step()
    print(time.perf_counter() - began)


main()
