"""Runs a blocking call of the library as part of a tf.function, or at once outside one.

A graph may run independent operations in any order, and on a single thread. So every call takes
the resource of a *lane* as an input, which makes TensorFlow keep the calls of one lane in program
order, through nested functions, conditionals and loops.

- Unnamed calls share one lane. All ranks reach them in the same order, so they may block.
- Each name has a lane of its own. Its call runs on a thread, while the graph waits in a dequeue
  operation, which occupies none of TensorFlow's threads.

Nothing is numbered at tracing time, so ranks may trace as often as they like.
"""

import re
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from functools import cache
from threading import Thread
from typing import Any, TypeVar, cast

import tensorflow as tf

from ringrun.core import job
from ringrun.exceptions import AbortedError, InternalError, MismatchError, OutOfSyncError
from ringrun.tensorflow.framework import HOST
from ringrun.tensorflow.xla import refuse_xla

Call = Callable[..., Sequence[tf.Tensor]]
Function = TypeVar("Function", bound=Callable[..., Any])


def without_autograph(function: Function) -> Function:
    """Keeps AutoGraph from rewriting a function, and all that it calls."""
    return cast(Function, tf.autograph.experimental.do_not_convert(function))


def call(
    function: Call, inputs: Sequence[tf.Tensor], types: Sequence[Any], name: Hashable = None
) -> list[tf.Tensor]:
    """`function` turns the eager values of `inputs` into tensors of `types`."""
    if tf.executing_eagerly():
        return _call_now(function, inputs)
    if not tf.inside_function():
        raise RuntimeError("TensorFlow 1 graphs are not supported; use tf.function")
    refuse_xla()
    lane = _lane(name)
    with tf.device(HOST):
        if name is None:
            return lane.checked(function, inputs, types)
        return lane.on_thread(function, inputs, types)


def _call_now(function: Call, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Raises the types that a graph would."""
    try:
        return list(function(*inputs))
    except (MismatchError, OutOfSyncError) as error:
        raise tf.errors.FailedPreconditionError(None, None, f"ringrun: {error}") from None
    except AbortedError as error:
        raise tf.errors.UnknownError(None, None, f"AbortedError: {error}") from None
    except (TypeError, ValueError) as error:
        raise tf.errors.InvalidArgumentError(None, None, str(error)) from None


def original_error(error: Exception) -> Exception:
    """The kind of ringrun's errors that one of TensorFlow's stands for, or else that error."""
    if isinstance(error, tf.errors.FailedPreconditionError):
        if found := re.search(r"\bringrun: (.*)", error.message):
            return MismatchError(found[1])
    elif isinstance(error, tf.errors.UnknownError) and (
        found := re.search(r"\b(?:Aborted|Internal)Error: (.*)", error.message)
    ):
        return InternalError(found[1])
    return error


def bind_to_present_ranks() -> None:
    """For a graph that holds the rank or the size, which an elastic job may change."""
    if tf.executing_eagerly() or not job.is_elastic():
        return
    traced = job.rank(), job.size()

    def check() -> list[tf.Tensor]:
        if (job.rank(), job.size()) != traced:
            raise OutOfSyncError(
                "a tf.function was traced for other ranks than the job has now; apply tf.function "
                "inside the function that elastic.run() wraps, so that it is traced again"
            )
        return []

    call(check, [], [])


class _Lane:
    def __init__(self) -> None:
        with tf.init_scope(), tf.device(HOST):
            self._ended = tf.queue.FIFOQueue(1, tf.bool, shapes=[()])
            self._token = tf.constant(True)
            self._no_complaint = tf.constant(["", ""]), tf.constant([0, 0], tf.int64)
        self._pending: tuple[Thread, Future[Sequence[tf.Tensor]]] | None = None

    def _resource(self) -> tf.Tensor:
        def captured_by(graph: Any) -> tf.Tensor:
            # The gradient of a loop or a branch cannot capture an eager tensor by itself.
            if graph.is_control_flow_graph:
                return graph.capture(captured_by(graph.outer_graph))
            return graph.capture(self._ended.queue_ref)

        return captured_by(tf.compat.v1.get_default_graph())

    def checked(
        self, function: Call, inputs: Sequence[tf.Tensor], types: Sequence[Any]
    ) -> list[tf.Tensor]:
        """An operation that calls `function`, and fails with the right type of error.

        No Python exception becomes a FailedPreconditionError. Giving a table's key two values does,
        and the error quotes the key.
        """

        def operation(_lane: tf.Tensor, *values: tf.Tensor) -> list[Any]:
            try:
                return [*self._no_complaint, *function(*values)]
            except (MismatchError, OutOfSyncError) as error:
                unread = [tf.zeros(0, dtype) for dtype in types]
                return [[f"\n\nringrun: {error}\n\n"] * 2, [0, 1], *unread]

        keys, values, *results = tf.py_function(
            operation, [self._resource(), *inputs], [tf.string, tf.int64, *types], "ringrun"
        )
        table = tf.raw_ops.AnonymousHashTable(key_dtype=tf.string, value_dtype=tf.int64)
        # Or else it would wait for an earlier tf.print, and tie this lane to another.
        if (ordering := table.graph.experimental_acd_manager) is not None:
            ordering.run_independently(table.op)
        check = tf.raw_ops.LookupTableImportV2(
            table_handle=table, keys=keys, values=values, name="ringrun_ranks_agree"
        )
        with tf.control_dependencies([check]):
            tf.raw_ops.QueueSizeV2(handle=self._resource())  # The lane's next call waits too.
            return [tf.identity(result) for result in results]

    def on_thread(
        self, function: Call, inputs: Sequence[tf.Tensor], types: Sequence[Any]
    ) -> list[tf.Tensor]:
        def start(_lane: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
            if self._pending is not None:  # Another operation's error has cut a run short.
                thread, outcome = self._pending
                if not outcome.done():
                    raise ValueError("an operation of this name is still in flight")
                thread.join()
                self._ended.dequeue_many(self._ended.size())
            outcome = Future()
            thread = Thread(target=self._work, args=(outcome, function, values), daemon=True)
            self._pending = thread, outcome
            thread.start()
            return self._token

        started = tf.py_function(start, [self._resource(), *inputs], tf.bool, "ringrun_start")
        with tf.control_dependencies([started]):
            [ended] = tf.raw_ops.QueueDequeueV2(handle=self._resource(), component_types=[tf.bool])
        return self.checked(self._collect, [ended], types)

    def _work(
        self, outcome: Future[Sequence[tf.Tensor]], function: Call, values: Sequence[tf.Tensor]
    ) -> None:
        try:
            outcome.set_result(function(*values))
        except Exception as error:
            outcome.set_exception(error)
        self._ended.enqueue(self._token)

    def _collect(self, _ended: tf.Tensor) -> Sequence[tf.Tensor]:
        assert self._pending is not None
        (_, outcome), self._pending = self._pending, None
        return outcome.result()


@cache
def _lane(name: Hashable) -> _Lane:
    return _Lane()
