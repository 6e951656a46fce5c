"""Keras's PyTorch back end."""

from collections.abc import Sequence
from typing import Any

import keras
import torch
from torch import Tensor

from ringrun.core.process_sets import ProcessSet
from ringrun.core.steps import Note, Step
from ringrun.torch.collectives import tensors as tensors
from ringrun.torch.compression import Compression as Compression
from ringrun.torch.elastic import confirm_results as confirm_results

untraced = torch.compiler.disable
compiled = torch.no_grad()
scale = torch.mul


def original_error(error: Exception) -> Exception:
    return error


def divide_by_size(gradient: Tensor, process_set: ProcessSet) -> Tensor:
    return gradient * (1 / len(process_set.ranks))


def reduce_gradients(
    step: Step,
    gradients: Sequence[Tensor | None],
    sources: Sequence[Any],
    rates: Sequence[Any] = (),
    sparse_as_dense: bool = False,
) -> list[Tensor | None]:
    """A gradient that is None on every rank stays so."""
    packed = [
        step.compression.compress(
            torch.zeros_like(source.value) if gradient is None else gradient.detach().to_dense()
        )
        for gradient, source in zip(gradients, sources, strict=True)
    ]
    results: list[Tensor] = []

    def allreduce(note: Note) -> Any:
        beside = torch.from_numpy(note).to(packed[0][0].device if packed else "cpu")
        results.extend(tensors.run(step.request, [*(tensor for tensor, _ in packed), beside]))
        return results.pop().cpu().numpy()

    has_gradient = [gradient is not None for gradient in gradients]
    numbers = [float(keras.ops.convert_to_numpy(rate)) for rate in rates]
    wanted = step.exchange(allreduce, has_gradient, numbers)
    return [
        step.compression.decompress(result, context) if is_wanted else None
        for result, (_, context), is_wanted in zip(results, packed, wanted, strict=True)
    ]
