"""The gradients of the collectives, as Horovod defines them. Each is a collective itself."""

from collections.abc import Sequence
from typing import Any

from ringrun.core import job
from ringrun.core.dispatch import Dispatcher
from ringrun.core.request import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    REDUCESCATTER,
    Average,
    Max,
    Min,
    Product,
    ReduceOp,
    Request,
    Sum,
    subname,
)


def input_gradients(
    dispatcher: Dispatcher[Any],
    forward: Request,
    received_rows: Sequence[Sequence[int]],
    gradients: Sequence[Any],
) -> list[Any]:
    """Turns the gradients of a collective's outputs into those of its inputs.

    None stands for zeros. Rows that an alltoall did not send are left out.
    """
    members = forward.process_set
    name = subname(forward.name, "gradient")
    if forward.op in (Min, Max, Product):
        raise RuntimeError(f"a {ReduceOp(forward.op).name} has no gradient; detach its input")
    if forward.collective == ALLREDUCE:
        return dispatcher.run(forward._replace(name=name), gradients)
    if forward.collective == ALLTOALL:
        request = Request(ALLTOALL, name, members, splits=received_rows[0])
        return dispatcher.run(request, gradients)
    if forward.collective == REDUCESCATTER:
        factor = forward.prescale * forward.postscale
        factor *= len(members.ranks) if forward.op == Sum else 1
        scaled = [gradient * factor for gradient in gradients]
        return dispatcher.run(Request(ALLGATHER, name, members), scaled)

    means = dispatcher.run(Request(ALLREDUCE, name, members, Average), gradients)
    if forward.collective == BROADCAST:
        return means if job.rank() == forward.root else [None] * len(means)
    me = members.communicator().rank()
    return [
        mean[sum(rows[:me]) : sum(rows[: me + 1])]
        for mean, rows in zip(means, received_rows, strict=True)
    ]
