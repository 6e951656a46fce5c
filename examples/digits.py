"""Trains a classifier on scikit-learn's handwritten digits.

    ringrun -np 4 python examples/digits.py

Each rank takes its share of every batch, so any number of ranks that divides the batch gives the
same weights. With `horovod.torch` in the import, this is a Horovod script.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn

import ringrun.torch as hvd

BATCH = 64
TRAINING_IMAGES = 24 * BATCH


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--save", help="a file for the weights")
    options = parser.parse_args()

    hvd.init()
    mine = slice(hvd.rank(), None, hvd.size())
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    shuffler = torch.Generator().manual_seed(0)

    torch.manual_seed(hvd.rank())
    model = nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 10))
    local = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    optimizer = hvd.DistributedOptimizer(local, named_parameters=model.named_parameters())
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    hvd.broadcast_optimizer_state(optimizer, root_rank=0)

    for epoch in range(options.epochs):
        for batch in torch.randperm(TRAINING_IMAGES, generator=shuffler).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch[mine]]), labels[batch[mine]]).backward()
            optimizer.step()

        held_out = torch.arange(TRAINING_IMAGES, len(images))
        hits = (model(images[held_out[mine]]).argmax(1) == labels[held_out[mine]]).sum()
        accuracy = hvd.allreduce(hits, op=hvd.Sum) / len(held_out)
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}: accuracy {accuracy:.3f}")

    if options.save and hvd.rank() == 0:
        torch.save(model.state_dict(), options.save)


if __name__ == "__main__":
    main()
