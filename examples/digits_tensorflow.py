"""Trains a classifier on scikit-learn's handwritten digits, with a TensorFlow training loop.

    ringrun -np 4 python examples/digits_tensorflow.py

Each rank takes its share of every batch, so any number of ranks that divides the batch gives the
same weights.
"""

import argparse

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

import ringrun.tensorflow as hvd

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
    batches = tf.data.Dataset.from_tensor_slices((images[mine], labels[mine]))
    batches = batches.batch(BATCH // hvd.size())

    keras.utils.set_random_seed(hvd.rank())
    model = keras.Sequential(
        [
            keras.Input([64]),
            keras.layers.Dense(128, use_bias=False),
            hvd.SyncBatchNormalization(momentum=0.9),
            keras.layers.Activation("tanh"),
            keras.layers.Dense(10),
        ]
    )
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = keras.optimizers.SGD(0.05, momentum=0.9)
    hvd.broadcast_variables(model.weights, root_rank=0)

    def step(batch: tf.Tensor, truth: tf.Tensor) -> None:
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            loss = loss_of(truth, model(batch, training=True))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    compiled_step = tf.function(step)
    for epoch in range(options.epochs):
        for batch, truth in batches:
            compiled_step(batch, truth)

        held_out = np.arange(TRAINING_IMAGES + hvd.rank(), len(images), hvd.size())
        hits = hvd.allgather(np.argmax(model(images[held_out]), 1) == labels[held_out])
        if hvd.rank() == 0:
            print(f"epoch {epoch + 1}: accuracy {np.mean(hits):.3f}")

    if options.save and hvd.rank() == 0:
        np.savez(options.save, *model.get_weights())


if __name__ == "__main__":
    main()
