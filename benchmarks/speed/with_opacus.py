"""Opacus's ghost clipping, with its default noise, on a batch that is ready."""

from collections.abc import Callable
from itertools import pairwise

import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.speed.shapes import CLIP_NORM, NOISE, Shape, serve


def make_step(shape: Shape) -> Callable[[], object]:
    x, y = (torch.tensor(part) for part in shape.rows())
    layers, width = [], shape.row[0]
    if len(shape.row) > 1:
        x, width = x.permute(0, 3, 1, 2).contiguous(), 512
        for convolution in (nn.Conv2d(1, 16, 8, 2, padding=2), nn.Conv2d(16, 32, 4, 2)):
            layers += [convolution, nn.Tanh(), nn.MaxPool2d(2, 1)]
        layers.append(nn.Flatten())
    for sizes in pairwise((width, *shape.widths)):
        layers += [nn.Linear(*sizes), nn.Tanh()]
    model = nn.Sequential(*layers[:-1])
    model, optimizer, loss, _ = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.01),
        criterion=nn.CrossEntropyLoss(),
        data_loader=DataLoader(TensorDataset(x, y), batch_size=shape.batch),
        noise_multiplier=NOISE,
        max_grad_norm=CLIP_NORM,
        grad_sample_mode="ghost",
    )

    def step() -> None:
        optimizer.zero_grad()
        loss(model(x[: shape.batch]), y[: shape.batch]).backward()
        optimizer.step()

    return step


if __name__ == "__main__":
    serve(make_step)
