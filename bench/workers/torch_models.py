"""The PyTorch models that the benchmark trains, each with a batch."""

from __future__ import annotations  # The real Horovod comes with Python 3.9.

import torch
from torch import Tensor, nn


def small_tensors() -> tuple[nn.Module, Tensor]:
    blocks = (layer for _ in range(200) for layer in (nn.Linear(64, 64), nn.Tanh()))
    model = nn.Sequential(*blocks)
    for weight in list(model.parameters())[::2]:
        nn.init.orthogonal_(weight)  # Or the gradients vanish into slow subnormal numbers.
    return model, torch.randn(32, 64)


def large_tensors() -> tuple[nn.Module, Tensor]:
    model = nn.Sequential(nn.Linear(2000, 2000), nn.ReLU(), nn.Linear(2000, 2000))
    return model, torch.randn(64, 2000)


def convolutional() -> tuple[nn.Module, Tensor]:
    layers: list[nn.Module] = []
    for before, after in ((3, 32), (32, 64), (64, 128), (128, 256)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.Conv2d(after, after, 3, 1, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10)), torch.randn(16, 3, 32, 32)


def transformer() -> tuple[nn.Module, Tensor]:
    layers = (nn.TransformerEncoderLayer(192, 4, 768, 0, batch_first=True) for _ in range(4))
    model = nn.Sequential(nn.Embedding(2000, 192), *layers, nn.Linear(192, 2000))
    return model, torch.randint(2000, (4, 32))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10_000, 200)
        self.layers = nn.LSTM(200, 300, 2, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        states: Tensor = self.layers(self.embedding(tokens))[0]
        return states


def recurrent() -> tuple[nn.Module, Tensor]:
    return Recurrent(), torch.randint(10_000, (8, 20))


MODELS = {
    "400 small tensors": small_tensors,
    "8 million weights": large_tensors,
    "a convolutional net": convolutional,
    "a transformer": transformer,
    "an LSTM": recurrent,
}
