"""Trains a classifier on scikit-learn's handwritten digits, with MXNet's Gluon.

    ringrun -np 4 python examples/digits_mxnet.py

Each rank takes its share of every batch, so any number of ranks that divides the batch gives the
same weights.
"""

import argparse

import mxnet as mx
import numpy as np
from mxnet import gluon
from sklearn.datasets import load_digits

import ringrun.mxnet as hvd

BATCH = 64
TRAINING_IMAGES = 24 * BATCH


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--save", help="a .npz file for the weights")
    options = parser.parse_args()

    hvd.init()
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    mine = slice(hvd.rank(), TRAINING_IMAGES, hvd.size())
    batches = gluon.data.DataLoader(
        gluon.data.ArrayDataset(images[mine], labels[mine]), BATCH // hvd.size()
    )

    mx.random.seed(hvd.rank())
    model = gluon.nn.HybridSequential()
    model.add(gluon.nn.Dense(128, "tanh"), gluon.nn.Dense(10))
    model.initialize(mx.init.Xavier())
    model.hybridize()
    loss_of = gluon.loss.SoftmaxCrossEntropyLoss()
    parameters = model.collect_params()
    hvd.broadcast_parameters(parameters, root_rank=0)
    trainer = hvd.DistributedTrainer(parameters, "sgd", {"learning_rate": 0.1, "momentum": 0.9})

    for epoch in range(options.epochs):
        for batch, truth in batches:
            with mx.autograd.record():
                loss = loss_of(model(batch), truth.astype(np.float32))
            loss.backward()
            trainer.step(len(batch))

        held_out = np.arange(TRAINING_IMAGES + hvd.rank(), len(images), hvd.size())
        guesses = model(mx.nd.array(images[held_out])).argmax(1)
        hits = hvd.allgather(guesses == mx.nd.array(labels[held_out]))
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}: accuracy {hits.mean().asscalar():.3f}")

    if options.save and hvd.rank() == 0:
        np.savez(options.save, *(each.data().asnumpy() for each in parameters.values()))


if __name__ == "__main__":
    main()
