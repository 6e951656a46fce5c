"""The package on NumPy arrays, for two or more ranks."""

import array
import copy
import gc
import os
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringrun as rr

NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
REFERENCE = {rr.Sum: np.sum, rr.Min: np.min, rr.Max: np.max, rr.Product: np.prod}


def in_some_layout(values, random):
    """The same values: contiguous, in column order, or with gaps."""
    layout = random.integers(3) if values.ndim else 0
    if layout == 1:
        return np.asfortranarray(values).copy("K")
    return np.repeat(values, 2, -1)[..., ::2] if layout == 2 else values.copy()


@pytest.mark.parametrize("seed", range(60))
def test_any_type_shape_and_layout_gives_what_numpy_computes(seed, rank, size):
    random, own = np.random.default_rng(seed), np.random.default_rng([seed, rank])
    dtype = np.dtype(random.choice(NUMBERS))
    shape = tuple(random.choice([0, 1, 2, 3, 7, 30], random.integers(4)))
    inputs = random.integers(3, size=(size, *shape)).astype(dtype)
    mine = in_some_layout(np.asarray(inputs[rank]), own)
    op = list(REFERENCE)[seed % 4]
    reduced, root = REFERENCE[op](inputs, 0).astype(dtype), seed % size

    assert_array_equal(rr.allreduce(mine, op=op), reduced, strict=True)
    assert_array_equal(rr.broadcast(mine, root), inputs[root], strict=True)
    if shape:
        rows = random.integers(shape[0] + 1, size=size)
        gathered = np.concatenate([each[:count] for each, count in zip(inputs, rows, strict=True)])
        assert_array_equal(rr.allgather(mine[: rows[rank]]), gathered, strict=True)
        share = np.array_split(reduced, size)[rank]
        assert_array_equal(rr.reducescatter(mine, op=op), share, strict=True)
    assert_array_equal(mine, inputs[rank])
    assert rr.synchronize(rr.allreduce_async_(mine, op=op)) is mine
    assert_array_equal(mine, reduced)


def test_averages_by_default_and_scales(rank, size):
    mean = (size - 1) / 2
    assert rr.allreduce(float(rank)) == mean
    assert rr.allreduce([float(rank)], average=False) == [mean * size]
    assert rr.allreduce(float(rank), prescale_factor=4, postscale_factor=0.5) == mean * 2
    assert rr.allreduce(-rank) == int(-mean)
    packed = rr.allreduce(np.float32([rank + 1e-4]), compression=rr.Compression.fp16, op=rr.Max)
    assert_array_equal(packed, np.float32([size - 1]), strict=True)


def test_bools_and_complex_numbers(rank, size):
    flags = np.array([True, rank == 0, False])
    assert_array_equal(rr.allreduce(flags, op=rr.Sum).view("u1"), [1, 1, 0])
    assert rr.allreduce(flags, op=rr.Product).tolist() == [True, False, False]
    assert rr.allgather(flags).dtype == bool
    assert rr.allreduce(np.complex64(rank * 2j + 1)) == 1 + (size - 1) * 1j
    assert rr.allgather([rank * 1j]).tolist() == [each * 1j for each in range(size)]


def test_alltoall(rank, size):
    assert rr.alltoall(np.arange(size) + 10 * rank).tolist() == [rank + 10 * r for r in range(size)]
    rows = np.repeat(np.arange(size), np.arange(size) + rank)
    output, received = rr.alltoall(rows, np.arange(size) + rank)
    assert_array_equal(received, np.arange(size, dtype="i4") + rank, strict=True)
    assert output.tolist() == [rank] * received.sum()
    assert rr.synchronize(rr.alltoall_async(np.zeros(size)))[1].tolist() == [1] * size


def test_names_match_in_any_order_and_from_any_thread(rank, size):
    results = {}

    def reduce(index):
        results[index] = rr.allreduce([index], name=f"n{index}", op=rr.Sum).item()

    order = np.random.default_rng(rank).permutation(20).tolist()
    threads = [threading.Thread(target=reduce, args=[index]) for index in order]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {index: index * size for index in range(20)}


def test_a_handle_is_pending_until_all_have_submitted_and_may_be_dropped(rank, size):
    values = np.ones(3)
    if rank == 0:
        assert not rr.poll(rr.allreduce_async_(values, name="late", op=rr.Sum))
        with pytest.raises(ValueError, match="still pending"):
            rr.allreduce_async(values, name="late")
    rr.barrier()
    if rank > 0:
        rr.allreduce_(values, name="late", op=rr.Sum)
    handle = rr.grouped_allgather_async([[rank], [[0.5, 1.5]]])
    ranks, pairs = rr.synchronize(handle)
    assert rr.poll(handle)
    assert rr.synchronize(handle)[0] is ranks
    assert (ranks.tolist(), pairs.shape) == (list(range(size)), (size, 2))
    assert values.tolist() == [size] * 3


def test_nothing_keeps_an_array_alive():
    values = np.ones(10)
    result = rr.synchronize(rr.allreduce_async(values))
    alive = [weakref.ref(values), weakref.ref(result)]
    del values, result
    gc.collect()
    assert [each() for each in alive] == [None, None]


def test_shared_arrays_and_buffers_work_in_place(rank, size):
    shared = rr.shared_zeros((500, 1000))
    shared += rank
    assert_array_equal(rr.allreduce_(shared, op=rr.Max), np.full((500, 1000), size - 1))
    assert rr.shared_zeros(0, "i8").shape == (0,)
    plain = array.array("d", [rank])
    rr.broadcast_(plain, 1)
    assert plain[0] == 1


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: rr.allreduce([1.0], average=True, op=rr.Sum), ValueError, "only one"),
        (lambda: rr.allreduce([1.0], op=9), ValueError, "op must be"),
        (lambda: rr.allreduce([1.0], op="sum"), ValueError, "not 'sum'"),
        (lambda: rr.allreduce([1.0], name=3), ValueError, "must be a string"),
        (lambda: rr.allreduce([True]), ValueError, "cannot be averaged"),
        (lambda: rr.allreduce([1j], op=rr.Max), ValueError, "Sum or Average"),
        (lambda: rr.allreduce(["text"]), TypeError, "broadcast_object"),
        (lambda: rr.allreduce(np.ones(1, ">f4")), TypeError, "byte order"),
        (lambda: rr.allreduce_(np.frombuffer(b"1234", "f4")), ValueError, "read-only"),
        (lambda: rr.allreduce_([1.0]), TypeError, "list"),
        (lambda: rr.allgather(1.0), ValueError, "scalar"),
        (lambda: rr.broadcast([1], 99), ValueError, "root is 99"),
        (lambda: rr.alltoall([1], [1]), ValueError, "1 splits for"),
        (lambda: rr.alltoall([1], [-1] * rr.size()), ValueError, "from 0 up"),
        (lambda: rr.grouped_allreduce([]), ValueError, "no tensors"),
    ],
)
def test_bad_arguments_are_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()
    assert rr.allreduce(1) == 1


def test_a_mismatch_reaches_every_rank_with_the_shapes(rank):
    with pytest.raises(rr.MismatchError, match=r"float64\[8\].*float64\[4\]"):
        rr.allreduce(np.ones(4 if rank else 8))
    assert rr.allreduce(1) == 1


def test_objects(rank, size):
    assert rr.broadcast_object(lambda: rank, 1)() == 1
    assert rr.allgather_object("x" * rank, "texts") == ["x" * each for each in range(size)]
    assert rr.broadcast_object(bytes(3_000_000) if rank == 0 else threading.Lock())[-1] == 0


def test_process_sets(rank, size):
    ends = rr.add_process_set([size - 1])
    assert (ends.size(), ends.included()) == (1, rank == size - 1)
    assert copy.deepcopy(ends) is ends
    if ends.included():
        assert rr.broadcast_object("mine", size - 1, process_set=ends) == "mine"
        assert rr.allgather_object(rank, process_set=ends) == [rank]
    else:
        with pytest.raises(ValueError, match="not a member"):
            ends.rank()
        with pytest.raises(ValueError, match="not a member"):
            rr.allreduce(1, process_set=ends)
    with pytest.raises(ValueError, match="added already"):
        rr.add_process_set([size - 1])
    assert [rr.remove_process_set(ends), rr.remove_process_set(ends)] == [True, False]
    assert not rr.remove_process_set(rr.global_process_set)
    with pytest.raises(ValueError, match="add_process_set"):
        rr.barrier(ends)


def test_join(rank, size):
    for step in range(rank):
        assert rr.allreduce(1, op=rr.Sum) == size - 1 - step
    assert rr.join() == size - 1


def test_average_metrics(rank, size):
    weights = np.arange(size)
    mean = np.average(weights, weights=weights)
    values = {"loss": rank, "ones": np.float32(1)} if rank else {"ones": 1, "loss": np.nan}
    means = rr.average_metrics(values, weight=rank)
    assert list(means) == list(values)
    assert_allclose([means["loss"], means["ones"]], [mean, 1])
    assert rr.allgather_object(means) == [means] * size
    assert rr.average_metrics([rank, 2]) == [(size - 1) / 2, 2]
    assert rr.average_metrics(3) == 3
    with pytest.raises(rr.OutOfSyncError, match=r"different metrics \(rank 0: 'a'; ranks? 1"):
        rr.average_metrics({"b" if rank else "a": 1})
    with pytest.raises(rr.MismatchError, match="average_metrics"):
        rr.average_metrics([1] * (rank + 1))
    with pytest.raises(ValueError, match="no mean"):
        rr.average_metrics(1, weight=0)


def test_a_forked_child_knows_its_rank_and_harms_nothing(rank):
    child = os.fork()
    if child == 0:
        try:
            rr.allreduce(1)
        except ValueError:
            known = rr.rank()
            rr.shutdown()
            os._exit(known + 10)
        os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == rank + 10
    assert rr.allreduce(1) == 1


def test_init_twice_and_after_shutdown(rank, size):
    first = rr.ProcessSet([0])
    rr.init(list(range(size)), [first])
    rr.init(process_sets="dynamic")
    assert first.process_set_id == 1
    with pytest.raises(ValueError, match="whole job"):
        rr.init([0])
    rr.barrier()
    rr.shutdown()
    rr.shutdown()
    assert (rr.is_initialized(), first.included()) == (False, False)
    for call in (rr.rank, rr.barrier, lambda: rr.allreduce(1)):
        with pytest.raises(ValueError, match=r"call init\(\)"):
            call()
    rr.init(process_sets=[first])
    assert (rr.rank(), first.included(), rr.allreduce(1, op=rr.Sum)) == (rank, rank == 0, size)
