"""Elastic training for PyTorch. The manual is docs/elastic-python.md."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

from ringrun.core.arrays import arrays
from ringrun.core.process_sets import global_process_set
from ringrun.elastic import HostsUpdatedInterrupt, ObjectState, State, run
from ringrun.torch.replicas import broadcast_structure
from ringrun.torch.sampler import ElasticSampler

__all__ = ["ElasticSampler", "HostsUpdatedInterrupt", "ObjectState", "State", "TorchState", "run"]


def confirm_results(weights: Iterable[torch.Tensor]) -> None:
    """Raises if a rank has died before the reductions on these weights' GPU were complete."""
    if any(weight.is_cuda for weight in weights):
        torch.cuda.synchronize()
        # Unlike confirm_gpu_results(), this works beside a rank that has joined.
        arrays.allreduce(0, name="elastic.confirm")


class TorchState(ObjectState):
    """A model, an optimizer, and other values such as a sampler, a scheduler and the epoch."""

    model: Any
    optimizer: Any

    def __init__(
        self,
        model: torch.nn.Module | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        **values: Any,
    ) -> None:
        super().__init__(model=model, optimizer=optimizer, **values)

    def _broadcast(self, contents: dict[str, Any]) -> Any:
        return broadcast_structure(contents, self.root_rank, global_process_set)

    def _load(self, contents: dict[str, Any]) -> None:
        for name, value in contents.items():
            own = getattr(self, name)
            if isinstance(own, torch.Tensor) and isinstance(value, torch.Tensor):
                contents[name] = value.to(own.device)
        super()._load(contents)

    def _confirm_results(self) -> None:
        confirm_results(self._parameters())

    def _parameters(self) -> Iterator[torch.Tensor]:
        for value in (getattr(self, name) for name in self._names):
            if isinstance(value, torch.nn.Module):
                yield from value.parameters()
            elif isinstance(value, torch.optim.Optimizer):
                yield from (each for group in value.param_groups for each in group["params"])

    def restore(self) -> None:
        super().restore()
        # An aborted reduction has left garbage in the gradients.
        for parameter in self._parameters():
            parameter.grad = None
