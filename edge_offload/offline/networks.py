"""The training loop and the ONNX export that every small network shares."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable

import torch
from tqdm import tqdm

_BATCH = 64


def train(
    net: torch.nn.Module,
    inputs: torch.Tensor,
    targets: torch.Tensor,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    epochs: int,
    mirror: bool = False,
    rate: float = 4e-3,
) -> None:
    """AdamW on one cycle. `mirror` flips every other batch of images, whose third axis is x."""
    steps = epochs * math.ceil(len(inputs) / _BATCH) + 4
    optimizer = torch.optim.AdamW(net.parameters(), rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    net.train()
    for step in tqdm(range(steps), "training", unit="step", disable=None, leave=False):
        rows = torch.randint(len(inputs), (_BATCH,))
        batch = inputs[rows].flip(2) if mirror and step % 2 else inputs[rows]
        optimizer.zero_grad()
        loss(net(batch), targets[rows]).backward()
        optimizer.step()
        schedule.step()
    net.eval()


def to_onnx(net: torch.nn.Module, example: torch.Tensor, input_name: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the tracing exporter is not the newest
        torch.onnx.export(
            net.eval(),
            (example,),
            buffer,
            dynamo=False,
            opset_version=17,
            input_names=[input_name],
            output_names=["score"],
            dynamic_axes={input_name: {0: "batch"}},
        )
    return buffer.getvalue()
