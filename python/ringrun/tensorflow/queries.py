"""Ranks and sizes as tensors, which a graph reads anew each time that it runs."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ringrun.core import job
from ringrun.core.objects import allgather_object
from ringrun.core.process_sets import ProcessSet, added, global_process_set
from ringrun.tensorflow.graph import without_autograph
from ringrun.tensorflow.xla import refuse_xla

PROCESS_SET_ERROR_INIT = -1
PROCESS_SET_ERROR_UNKNOWN_SET = -2


@without_autograph
def _answer(query: Callable[[], int], name: str | None = None) -> tf.Tensor:
    refuse_xla()
    return tf.reshape(tf.numpy_function(lambda: np.int32(query()), [], tf.int32, name=name), ())


def _find(process_set_id: int) -> ProcessSet | None:
    in_use = {each.process_set_id: each for each in (global_process_set, *added)}
    return in_use.get(process_set_id)


def size_of(process_set: ProcessSet) -> tf.Tensor:
    return _answer(lambda: len(process_set.ranks))


def size_op(process_set_id: int = 0, name: str | None = None) -> tf.Tensor:
    def size() -> int:
        if (process_set := _find(process_set_id)) is None:
            raise ValueError(
                f"process set {process_set_id} is not in use; call init(), then add it"
            )
        return len(process_set.ranks)

    return _answer(size, name)


def process_set_included_op(process_set_id: int = 0, name: str | None = None) -> tf.Tensor:
    """1 for a member, 0 for another rank, or one of the PROCESS_SET_ERROR values."""

    def included() -> int:
        if not job.is_initialized():
            return PROCESS_SET_ERROR_INIT
        process_set = _find(process_set_id)
        return PROCESS_SET_ERROR_UNKNOWN_SET if process_set is None else process_set.included()

    return _answer(included, name)


def rank_op(name: str | None = None) -> tf.Tensor:
    return _answer(job.rank, name)


def local_rank_op(name: str | None = None) -> tf.Tensor:
    return _answer(job.local_rank, name)


def local_size_op(name: str | None = None) -> tf.Tensor:
    return _answer(job.local_size, name)


def is_homogeneous() -> bool:
    """Whether all machines have the same number of ranks. Every rank must call this."""
    return len(set(allgather_object(job.local_size()))) == 1
