"""ElasticSampler, mostly for pretended ranks that are resized at random."""

import random
from collections import Counter

import pytest
import torch
from torch.utils.data import DataLoader

import ringrun.torch as hvd
from ringrun.core import job


def resume(monkeypatch, rank, size, saved, samples, batch_size, pad, drop_last=False):
    """For each batch that a rank gets: its samples, whether they are padding, and the state."""
    monkeypatch.setattr(job, "rank", lambda: rank)
    monkeypatch.setattr(job, "size", lambda: size)
    sampler = hvd.elastic.ElasticSampler(range(samples), pad=pad)
    sampler.load_state_dict(saved)
    sampler.set_epoch(saved["epoch"])
    loader = DataLoader(
        range(samples), batch_size, sampler=sampler, collate_fn=list, drop_last=drop_last
    )
    steps, expected = [], len(loader)
    for index, batch in enumerate(loader):
        sampler.record_batch(index, len(batch))
        steps.append((batch, sampler.is_padding(index), sampler.state_dict()))
    assert len(steps) == expected
    return steps


@pytest.mark.parametrize("pad", [None, False, True])
def test_an_epoch_counts_each_sample_once_across_resizes(monkeypatch, pad):
    chance = random.Random(0)
    for epoch in range(150):
        samples = chance.randint(1, 60)
        saved, counted, repeated = {"epoch": epoch, "processed_num": 0}, Counter(), 0
        while saved["processed_num"] < samples:
            size, batch_size = chance.randint(1, 6), chance.randint(1, 5)
            left = samples - saved["processed_num"]
            ranks = [
                resume(monkeypatch, rank, size, saved, samples, batch_size, pad)
                for rank in range(size)
            ]
            lengths = set(map(len, ranks))
            assert max(lengths) - min(lengths) <= (pad is False)
            committed = chance.randint(1, max(lengths))
            for batch, is_padding, _ in (step for steps in ranks for step in steps[:committed]):
                repeated += is_padding
                counted.update([] if is_padding else batch)
            [saved] = {
                steps[committed - 1][2]["processed_num"]: steps[committed - 1][2]
                for steps in ranks
                if len(steps) >= committed
            }.values()
        assert set(counted) == set(range(samples))
        in_last_step = left % (size * batch_size)
        if pad:
            assert counted.total() + repeated == samples + -left % size
        else:
            assert counted.total() == samples
            is_forced = pad is None and 0 < in_last_step < size
            assert repeated == (size - in_last_step if is_forced else 0)


def test_ranks_get_equally_many_batches_with_drop_last(monkeypatch):
    start = {"epoch": 0, "processed_num": 0}
    for samples in range(1, 30):
        ranks = [resume(monkeypatch, rank, 3, start, samples, 4, None, True) for rank in range(3)]
        assert len(set(map(len, ranks))) == 1


def test_without_a_loader_all_shares_are_equal(size):
    assert len(list(hvd.elastic.ElasticSampler(range(size + 1)))) == 2


def test_an_epoch_without_padding_ends_with_join(size):
    sampler = hvd.elastic.ElasticSampler(range(2 * size + 1), pad=False)
    for batch in DataLoader(range(2 * size + 1), 2, sampler=sampler):
        total = hvd.allreduce(torch.tensor(len(batch)), name="samples", op=hvd.Sum)
    hvd.join()
    assert total == (1 if hvd.rank() == 0 else 2 * size)
