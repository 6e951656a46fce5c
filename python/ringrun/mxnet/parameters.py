"""Makes the ranks' parameters equal, including those whose initialization Gluon has deferred."""

from typing import Any

from mxnet.gluon import Parameter

from ringrun.core import job
from ringrun.core.agreement import require_same
from ringrun.core.objects import allgather_object
from ringrun.core.process_sets import global_process_set
from ringrun.exceptions import OutOfSyncError
from ringrun.mxnet.framework import arrays


def broadcast_parameters(params: Any, root_rank: int = 0, prefix: str | None = None) -> None:
    """Overwrites a ParameterDict, or a dict of parameters or arrays, with the root's values.

    A parameter that the root has yet to initialize is sent when it is. `prefix` is not needed.
    """
    if not hasattr(params, "items"):
        raise ValueError(f"expected collect_params() or a dict, not {type(params).__name__}")
    named = sorted(params.items())
    fix = "build the same model on every rank"
    require_same([repr(name) for name, _ in named], "parameters", fix, global_process_set)
    shapes = allgather_object([None if _is_deferred(each) else each.shape for _, each in named])
    if not 0 <= root_rank < job.size():
        raise ValueError(f"root_rank is {root_rank}, but the job has {job.size()} ranks")

    ready: list[Any] = []
    for (name, parameter), by_rank in zip(named, zip(*shapes, strict=True), strict=True):
        if by_rank[root_rank] is None and any(by_rank):
            raise OutOfSyncError(
                f"{name!r} is initialized on some ranks, but not on the root; load it there, or "
                "run a forward pass on every rank first"
            )
        if by_rank[root_rank] is None:
            _broadcast_when_initialized(parameter, root_rank)
            continue
        if _is_deferred(parameter):  # The root has loaded a checkpoint.
            parameter.shape = by_rank[root_rank]
            parameter._finish_deferred_init()
        ready += parameter.list_data() if isinstance(parameter, Parameter) else [parameter]
    if ready:
        arrays.grouped_broadcast_(ready, root_rank)


def _is_deferred(parameter: Any) -> bool:
    return isinstance(parameter, Parameter) and bool(parameter._deferred_init)


def _broadcast_when_initialized(parameter: Parameter, root_rank: int) -> None:
    def initialize(*arguments: Any) -> None:
        del parameter._init_impl
        parameter._init_impl(*arguments)
        arrays.grouped_broadcast_(parameter.list_data(), root_rank)

    parameter._init_impl = initialize
