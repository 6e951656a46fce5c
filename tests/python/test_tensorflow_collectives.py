"""ringrun.tensorflow's collectives, eagerly and in graphs."""

import random
import time

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow import errors

import ringrun
import ringrun.tensorflow as hvd
from ringrun.tensorflow import graph


@pytest.fixture(params=["eager", "graph", "named graph"])
def run(request):
    """Calls a function whose first argument is the name for its collective."""
    wrap = (lambda function: function) if request.param == "eager" else tf.function
    name = "it" if request.param == "named graph" else None
    return lambda function, *inputs: wrap(function)(name, *inputs)


def test_types_and_shapes(run, rank, size):
    types = tf.float16, tf.bfloat16, tf.float64, tf.int32, tf.uint8, tf.complex64
    inputs = [tf.cast(tf.fill(shape, rank + 1), t) for t in types for shape in ([], [0, 2], [2, 3])]
    sums = run(lambda name: hvd.grouped_allreduce(inputs, op=hvd.Sum, name=name))
    for given, result in zip(inputs, sums, strict=True):
        assert (result.dtype, result.shape) == (given.dtype, given.shape)
        assert np.all(result.numpy() == size * (size + 1) // 2)
        assert np.all(given.numpy() == rank + 1)


def test_results_and_static_shapes(run, rank, size):
    def everything(name, x):
        results = (
            hvd.allreduce(x, name=name, prescale_factor=2, compression=hvd.Compression.fp16),
            hvd.broadcast(x, size - 1, name),
            hvd.allgather(x[:rank], name),
            hvd.reducescatter(x, op=hvd.Sum, name=name),
            *hvd.alltoall(x[1:], tf.one_hot(0, size, size, 0), name),
            hvd.alltoall(x[1:], name=name),
        )
        assert [each.shape[-1] for each in results] == [2, 2, 2, 2, 2, size, 2]
        return results

    x = tf.fill([size + 1, 2], float(rank))
    mean, last, gathered, part, received, splits, shares = run(everything, x)
    assert_array_equal(mean, np.full(x.shape, size - 1, np.float32), strict=True)
    assert_array_equal(last, np.full(x.shape, size - 1))
    assert_array_equal(gathered[:, 0], np.repeat(range(size), range(size)))
    assert_array_equal(part, np.full((1 + (rank == 0), 2), sum(range(size))))
    assert_array_equal(received[:, 0], np.repeat(range(size), size * (rank == 0)))
    assert_array_equal(splits, [size * (rank == 0)] * size)
    assert_array_equal(shares[:, 0], range(size))


def test_gradients(run, rank, size):
    def gradients(name, x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            outputs = (
                hvd.grouped_allreduce([x, tf.constant(1)], op=hvd.Sum, name=name)[0],
                hvd.broadcast(x, 0, name),
                hvd.allgather(x[: rank + 1], name),
                hvd.reducescatter(x, name=name),
                hvd.alltoall(x, [1] * size, name)[0],
            )
            losses = [tf.reduce_sum(output) * (rank + 1) for output in outputs]
        return [tape.gradient(loss, x) for loss in losses]

    mean, weights = (size + 1) / 2, list(range(1, size + 1))
    expected = [
        [mean * size] * (size + 1),
        [mean * (rank == 0)] * (size + 1),
        [mean] * (rank + 1) + [0] * (size - rank),
        [1, *weights],
        [*weights, 0],
    ]
    assert_allclose(run(gradients, tf.ones(size + 1)), expected)


def test_gradients_through_functions_loops_and_branches(size):
    @tf.function
    def grown(x):
        for index in tf.range(3):
            if index > 0:
                x = hvd.allreduce(x, op=hvd.Sum, name="in a loop")
        return hvd.allgather(x)

    x = tf.Variable([1.0])
    with tf.GradientTape() as tape:
        y = grown(tf.identity(x))
    assert_array_equal(y, [size**2] * size)
    assert_array_equal(tape.gradient(y, x), [size**2])


def test_indexed_slices(run, rank, size):
    def mean(name):
        rows = tf.IndexedSlices(tf.ones([rank + 1, 2]), tf.range(rank + 1), tf.constant([size, 2]))
        return hvd.grouped_allreduce([rows, 1.0], postscale_factor=3, name=name)

    sparse, dense = run(mean)
    assert isinstance(sparse, tf.IndexedSlices)
    assert_allclose(tf.convert_to_tensor(sparse)[:, 0], np.arange(size, 0, -1) * 3 / size)
    assert dense == 3


def test_errors_have_tensorflows_types_and_leave_the_job_usable(run, rank, size):
    with pytest.raises(errors.FailedPreconditionError, match=r"rank 0: allreduce of float32\[1\]"):
        run(lambda name: hvd.allreduce(tf.ones(rank + 1), name=name) + 1)
    with pytest.raises(errors.InvalidArgumentError, match="root"):
        run(lambda name: hvd.broadcast(1.0, size, name))
    with pytest.raises(errors.InvalidArgumentError, match="splits"):
        run(lambda name: hvd.alltoall(tf.ones(4), [1] * (size + 1), name))
    with pytest.raises(TypeError, match="broadcast_object"):
        run(lambda name: hvd.broadcast("text", 0, name))
    assert run(lambda name: hvd.allreduce(1, op=hvd.Sum, name=name)) == size


def test_each_rank_may_trace_names_in_its_own_order(rank, size):
    order = list(range(12))
    random.Random(rank).shuffle(order)

    @tf.function
    def shuffled(x):
        first = {at: hvd.allreduce(x * at, op=hvd.Sum, name=f"first{at}") for at in order}
        unnamed = hvd.allreduce(x, op=hvd.Sum)
        return unnamed, {at: hvd.allreduce(first[at], name=f"second{at}") for at in order[::-1]}

    for x in 1, 2, 3:
        unnamed, results = shuffled(tf.constant(x))
        assert unnamed == x * size
        assert results == {at: x * at * size for at in order}


def test_unnamed_calls_keep_their_order_across_functions_and_retracing(rank, size):
    variables = [tf.Variable(float(at)) for at in range(4)]

    @tf.function
    def total(variable, is_slow):
        value = variable + 0
        if is_slow:
            value += tf.numpy_function(lambda: time.sleep(0.02) or np.float32(0), [], tf.float32)
        return hvd.allreduce(value, op=hvd.Sum)

    @tf.function
    def totals(_retrace):
        return [total(each, at % size == rank) for at, each in enumerate(variables)]

    for step in range(3):
        assert totals(step * rank) == [at * size for at in range(4)]


def test_a_print_does_not_tie_names_together(rank, size):
    @tf.function
    def chains():
        totals = []
        for name in "ab" if rank else "ba":
            first = hvd.allreduce(1, op=hvd.Sum, name=f"{name}1")
            totals.append(hvd.allreduce(first, op=hvd.Sum, name=f"{name}2"))
            tf.print(totals[-1])
        return totals

    assert chains() == [size**2] * 2


def test_a_name_outlives_a_run_that_another_error_has_cut_short(rank, size):
    @tf.function
    def guarded(x):
        total = hvd.allreduce(x, op=hvd.Sum, name="cut short")
        with tf.control_dependencies([total.graph.get_operation_by_name("ringrun_start")]):
            return total, tf.debugging.check_numerics(1 / x, "x is zero")

    for is_my_turn in rank == 0, rank > 0:  # So rank 0's allreduce is still under way.
        if is_my_turn:
            with pytest.raises(errors.InvalidArgumentError, match="x is zero"):
                guarded(tf.constant(0.0))
        hvd.barrier()
    pending = graph._lane(("cut short", hvd.global_process_set))._pending
    if rank == 0 or pending:
        pending[0].join()
    assert guarded(tf.constant(1.0))[0] == size


def test_xla_is_refused_with_the_fix():
    with pytest.raises(ValueError, match="jit_compile=False"):
        tf.function(lambda: hvd.allreduce(1.0), jit_compile=True)()


def test_variables(run, rank, size):
    values = tf.constant([rank, rank])
    variables = [tf.Variable(values), tf.Variable(rank == 0)]
    run(lambda _: hvd.broadcast_variables(variables, size - 1))
    assert [each.numpy().tolist() for each in variables] == [[size - 1] * 2, False]
    assert_array_equal(values, [rank, rank])


def test_process_sets_and_queries(run, rank, size):
    ends = hvd.add_process_set([size - 1] if size == 2 else [0, size - 1])
    number = ends.process_set_id
    queries = tf.function(lambda: [hvd.rank_op(), hvd.process_set_included_op(number)])
    assert queries() == [rank, int(rank in ends.ranks)]
    assert [hvd.size_op(), hvd.size_op(number)] == [size, len(ends.ranks)]
    assert [hvd.local_rank_op(), hvd.local_size_op()] == [hvd.local_rank(), hvd.local_size()]

    def total(name):
        return hvd.allreduce(rank, op=hvd.Sum, name=name, process_set=ends)

    if ends.included():
        assert run(total) == size - 1
    else:
        with pytest.raises(errors.InvalidArgumentError, match="not a member"):
            run(total)
    hvd.remove_process_set(ends)
    assert queries() == [rank, hvd.PROCESS_SET_ERROR_UNKNOWN_SET]


def test_join(run, rank, size):
    totals = [run(lambda name: hvd.allreduce(1, op=hvd.Sum, name=name)) for _ in range(rank + 1)]
    assert run(lambda _: hvd.join()) == size - 1
    assert totals == [size - step for step in range(rank + 1)]


def test_objects(rank, size):
    assert hvd.broadcast_object_fn(size - 1)({"rank": rank}) == {"rank": size - 1}
    assert hvd.allgather_object(rank) == list(range(size))
    assert hvd.is_homogeneous() == (ringrun.local_size() == size)
    with pytest.raises(RuntimeError, match="before the call"):
        tf.function(lambda: hvd.broadcast_object(1), autograph=False)()
