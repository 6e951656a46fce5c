"""Makes the ranks' models and optimizers equal, and checks that they still are."""

import io
import pickle
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ringrun.core import job
from ringrun.core.agreement import require_same_contents
from ringrun.core.objects import broadcast_bytes
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.exceptions import MismatchError
from ringrun.torch.collectives import tensors

Parameters = torch.nn.Module | Mapping[str, Tensor] | Iterable[tuple[str, Tensor] | Tensor]


def _named(params: Parameters) -> list[tuple[str, Tensor]]:
    if isinstance(params, torch.nn.Module):
        params = params.named_parameters()
    if isinstance(params, Tensor) or not isinstance(params, Iterable):
        raise ValueError(f"expected a state_dict() or named_parameters(), not {type(params)}")
    items = params.items() if isinstance(params, Mapping) else params
    named = [item if isinstance(item, tuple) else (str(at), item) for at, item in enumerate(items)]
    for name, tensor in named:
        if not isinstance(tensor, Tensor):
            raise ValueError(f"{name!r} is not a tensor; send it with broadcast_object()")
    return named


def broadcast_parameters(
    params: Parameters, root_rank: int, process_set: ProcessSet = global_process_set
) -> None:
    """Overwrites the tensors of a state_dict(), of named_parameters() or of a whole model."""
    if isinstance(params, torch.nn.Module):
        params = params.state_dict()
    named = _named(params)
    if isinstance(params, Mapping):
        named.sort(key=lambda item: item[0])
    # Unnamed, so that ranks with different models get a mismatch and do not wait for each other.
    for is_cpu in (True, False):
        if group := [(name, tensor) for name, tensor in named if tensor.is_cpu == is_cpu]:
            _broadcast_named(group, root_rank, process_set)


def _broadcast_named(
    named: list[tuple[str, Tensor]], root_rank: int, process_set: ProcessSet
) -> None:
    try:
        tensors.grouped_broadcast_([each for _, each in named], root_rank, process_set=process_set)
    except MismatchError as error:
        numbers = (int(each) for each in re.findall(r"as tensor (\d+)", str(error)))
        which = next(
            (f". Tensor {at} is {named[at][0]!r} here" for at in numbers if at < len(named)), ""
        )
        raise MismatchError(
            f"{error}{which}; call broadcast_parameters() on every rank, with the same model"
        ) from None


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer,
    root_rank: int,
    model: torch.nn.Module | None = None,
    process_set: ProcessSet = global_process_set,
) -> None:
    """Gives every rank the root's state and options, the learning rate included.

    The other ranks need not have taken a step. `model` is not needed.
    """
    state = broadcast_structure(optimizer.state_dict(), root_rank, process_set)
    if job.rank() == root_rank:
        return
    optimizer.load_state_dict(state)
    # Loading casts the state to its parameter's type, while the root's stays as it was.
    for group, saved in zip(optimizer.param_groups, state["param_groups"], strict=True):
        for parameter, index in zip(group["params"], saved["params"], strict=True):
            for key, value in state["state"].get(index, {}).items():
                loaded = optimizer.state[parameter][key]
                if isinstance(value, Tensor) and value.dtype != loaded.dtype:
                    optimizer.state[parameter][key] = (
                        value if value.dim() == 0 else value.to(loaded.device)
                    )


def broadcast_structure(structure: Any, root_rank: int, process_set: ProcessSet) -> Any:
    """Like broadcast_object, but tensors are never serialized, and arrive on the CPU."""
    found: list[Tensor] = []

    class Outliner(pickle.Pickler):
        def persistent_id(self, obj: Any) -> Any:
            if not isinstance(obj, Tensor) or obj.layout is not torch.strided:
                return None
            found.append(obj.detach().cpu())
            return obj.shape, obj.dtype, found[-1].stride()

    class Builder(pickle.Unpickler):
        def persistent_load(self, outline: Any) -> Tensor:
            shape, dtype, strides = outline
            like = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
            found.append(torch.empty_like(like, device="cpu"))
            return found[-1]

    is_root = job.rank() == root_rank
    outline = io.BytesIO()
    if is_root:
        Outliner(outline).dump(structure)
    received = broadcast_bytes(outline.getvalue(), root_rank, None, process_set)
    if not is_root:
        structure = Builder(io.BytesIO(received)).load()
    if found:
        tensors.grouped_broadcast_(found, root_rank, process_set=process_set)
    return structure


def assert_in_sync(model: Parameters, process_set: ProcessSet = global_process_set) -> None:
    """Raises OutOfSyncError on every rank, naming the first parameter whose bits differ.

    Pass a state_dict() to compare buffers too.
    """
    require_same_contents(
        (
            (name, tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
            for name, tensor in _named(model)
        ),
        process_set,
    )
