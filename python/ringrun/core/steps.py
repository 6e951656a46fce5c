"""A training step whose gradients cross in one allreduce, together with a note on the step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt

from ringrun.core.agreement import BALLOT_SIZE, RateCheck
from ringrun.core.framework import Compressor
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import ALLREDUCE, Request, predivided
from ringrun.core.tracing import mark_step
from ringrun.exceptions import AbortedError, MismatchError, OutOfSyncError

Note = npt.NDArray[np.float32]

# The number of the latest exchange, and its ranks. It shows that a loop trains with other ranks.
latest = 0, global_process_set

_RATE_HELPER = "In Keras, put MetricAverageCallback ahead of the callback that reads them"
_STEPS_FIX = (
    "give every rank the same number of batches or call join(), and stop early only on metrics "
    "that are averaged (in Keras: on every rank, after MetricAverageCallback)"
)


@contextmanager
def in_step() -> Iterator[None]:
    """Adds the usual causes to the error of a collective in a training loop."""
    try:
        yield
    except MismatchError as error:
        raise MismatchError(
            f"{error}. The ranks are not in the same step of the same model: {_STEPS_FIX}. If a "
            "gradient is sparse on some ranks only, pass sparse_as_dense=True"
        ) from None
    except AbortedError as error:
        raise AbortedError(f"{error}. If a rank has finished training, {_STEPS_FIX}") from None


class Step:
    """The settings of an optimizer or tape.

    Its allreduce has no name, so that a rank that has moved on causes an error and not a wait.
    """

    def __init__(
        self,
        op: int,
        gradient_predivide_factor: float,
        compression: Compressor,
        process_set: ProcessSet,
        marks_steps: bool = False,
    ) -> None:
        factors = predivided(op, gradient_predivide_factor)
        self.request = Request(ALLREDUCE, None, process_set, op, *factors)
        self.compression = compression
        self._marks_steps = marks_steps
        self._rate_check = RateCheck("optimizer", process_set, _RATE_HELPER)
        # Most steps repeat the last, and NumPy is slow once a step has flushed the caches.
        self._sent: tuple[object, Note] | None = None
        self._read: tuple[bytes, list[bool]] | None = None

    def exchange(
        self,
        allreduce: Callable[[Note], Note],
        has_gradient: Sequence[bool],
        rates: list[float],
        is_traced: bool = False,
    ) -> list[bool]:
        """Checks the learning rates, and returns for each variable whether any rank has a gradient.

        `allreduce` reduces the gradients, with zeros for missing ones, and a copy of the note.
        A step that `is_traced` has left out the update of a variable without a gradient for good.
        """
        global latest
        latest = latest[0] + 1, self.request.process_set
        facts = list(has_gradient), rates, is_traced
        if self._sent is None or self._sent[0] != facts:
            present = np.array(has_gradient, np.float32)
            parts = self._rate_check.ballot(rates), present, (1 - present) * is_traced
            self._sent = facts, np.concatenate(parts)
        with in_step():
            note = allreduce(self._sent[1])
        if self._read is None or self._read[0] != note.tobytes():
            self._read = note.tobytes(), self._verified(note)
        if self._marks_steps:
            mark_step()
        return self._read[1]

    def _verified(self, note: Note) -> list[bool]:
        self._rate_check.verify(note[:BALLOT_SIZE])
        anywhere, left_out = note[BALLOT_SIZE:].reshape(2, -1) != 0
        if (split := anywhere & left_out).any():
            raise OutOfSyncError(
                f"variable {split.argmax()} has a gradient on some ranks, but none in the graph of "
                "another; trace the same model on every rank, or pass "
                "unconnected_gradients='zero' to tape.gradient()"
            )
        return list(anywhere.tolist())


def mark_as_local(variable: Any) -> None:
    """Tells elastic states, which know nothing of tapes and callbacks."""
    variable._ringrun_is_local = True


def is_marked_as_local(variable: Any) -> bool:
    return hasattr(variable, "_ringrun_is_local")


class LocalVariables:
    """The Keras layers and variables that each rank trains by itself."""

    def __init__(self, layers: Any, is_scaled: bool) -> None:
        self._layers = list(layers) if isinstance(layers, Sequence) else [layers] * bool(layers)
        if not all(hasattr(layer, "trainable_weights") for layer in self._layers):
            raise ValueError("local_layers must be a Keras layer or a list of them")
        self._variables: list[Any] = []
        self._is_scaled = is_scaled

    def add(self, variable: Any) -> None:
        self._variables.append(variable)
        mark_as_local(variable)

    def _all(self) -> list[Any]:
        return [*self._variables, *(weight for layer in self._layers for weight in layer.weights)]

    def ids(self) -> set[int]:
        return set(map(id, self._all()))

    def reduce_others(
        self,
        gradients: Sequence[Any],
        variables: Sequence[Any],
        reduce: Callable[[list[Any], list[Any]], list[Any]],
        divide_by_size: Callable[[Any, ProcessSet], Any],
        process_set: ProcessSet,
    ) -> list[Any]:
        """Passes the shared variables' gradients through `reduce`, and scales the rest."""
        if len(gradients) != len(variables):
            raise ValueError(f"there are {len(gradients)} gradients for {len(variables)} variables")
        results = list(gradients)
        if process_set.excludes_this_rank():
            return results
        for variable in self._all():
            mark_as_local(variable)
        local = self.ids()
        shared = [at for at, variable in enumerate(variables) if id(variable) not in local]
        reduced = reduce([gradients[at] for at in shared], [variables[at] for at in shared])
        for at, gradient in zip(shared, reduced, strict=True):
            results[at] = gradient
        for at, variable in enumerate(variables):
            if self._is_scaled and id(variable) in local and gradients[at] is not None:
                results[at] = divide_by_size(gradients[at], process_set)
        return results
