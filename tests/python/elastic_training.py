"""Trains through a crash and a replacement, and compares with one process on the same batches."""

import copy
import os
import time
from itertools import chain
from pathlib import Path

import horovod.torch as hvd
import torch

SAMPLES, BATCH = 47, 2

hvd.init()
torch.manual_seed(0)
data = torch.randn(SAMPLES, 4, dtype=torch.float64)
model = torch.nn.Linear(4, 1, dtype=torch.float64)
reference = copy.deepcopy(model)
if hvd.rank() > 0:
    model.reset_parameters()


def training_parts(of, wrap=lambda optimizer: optimizer):
    optimizer = wrap(torch.optim.Adam(of.parameters(), 0.1))
    return optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)


optimizer, scheduler = training_parts(model, hvd.DistributedOptimizer)
sampler = hvd.elastic.ElasticSampler(data)
loader = torch.utils.data.DataLoader(range(SAMPLES), BATCH, sampler=sampler)


@hvd.elastic.run
def train(state):
    while state.epoch < 2 or hvd.size() < 3:
        sampler.set_epoch(state.epoch)
        for index, mine in enumerate(loader):
            model(data[mine]).square().mean().backward()
            if (hvd.rank(), len(state.batches)) == (0, 3) and not Path("crashed").exists():
                Path("crashed").touch()
                os.kill(os.getpid(), 9)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
            state.batches.append((state.epoch, hvd.size(), hvd.allgather_object(mine.tolist())))
            sampler.record_batch(index, BATCH)
            state.commit()
            time.sleep(0 if hvd.size() == 3 else 0.1)
        state.epoch += 1


state = hvd.elastic.TorchState(
    model, optimizer, sampler=sampler, scheduler=scheduler, epoch=0, batches=[]
)
train(state)

assert {size for _, size, _ in state.batches} == {2, 3}
for epoch in range(state.epoch):
    *full, last = [list(chain(*parts)) for its, _, parts in state.batches if its == epoch]
    seen = [sample for batch in full for sample in batch]
    assert len(seen) == len(set(seen))
    assert {*seen, *last} == set(range(SAMPLES))
    assert len(seen) + len(last) < SAMPLES + 3  # Only the padding of the last batch repeats.
plain, its_scheduler = training_parts(reference)
for _, _, parts in state.batches:
    plain.zero_grad()
    # The ranks count equally, also where their parts of an epoch's last batch differ in size.
    torch.stack([reference(data[part]).square().mean() for part in parts]).mean().backward()
    plain.step()
    its_scheduler.step()
torch.testing.assert_close(model.state_dict(), reference.state_dict())
print("matches")
