"""DistributedOptimizer: the user's optimizer, with the ranks' gradients combined before a step.

Only the instance's apply() is replaced. Its class stays, so a saved model opens without ringrun.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.optimizers import LossScaleOptimizer, Optimizer

from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Average, Sum, checked_passes
from ringrun.core.steps import LocalVariables, Step
from ringrun.keras.backend import backend


def parts_of(optimizer: Optimizer) -> Iterator[Optimizer]:
    """An optimizer, and those inside it."""
    yield optimizer
    for inner in _inside(optimizer):
        yield from parts_of(inner)


def updaters_of(optimizer: Optimizer) -> list[Optimizer]:
    """The parts that have a learning rate of their own."""
    return [part for part in parts_of(optimizer) if not _inside(part)]


def _inside(optimizer: Optimizer) -> list[Optimizer]:
    if isinstance(optimizer, LossScaleOptimizer):
        return [optimizer.inner_optimizer]
    return list(getattr(optimizer, "optimizers", ()))


def distribution_of(optimizer: Optimizer) -> "Distribution | None":
    found = (getattr(part.apply, "__self__", None) for part in parts_of(optimizer))
    return next((each for each in found if isinstance(each, Distribution)), None)


@dataclass(eq=False)
class Distribution:
    optimizer: Optimizer
    step: Step
    local: LocalVariables
    sparse_as_dense: bool
    checks_rates: bool
    pass_weight: int  # Makes a sum of the average that Keras takes over accumulated passes.

    @property
    def process_set(self) -> ProcessSet:
        return self.step.request.process_set

    @backend.untraced
    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> Any:
        optimizer = self.optimizer
        if trainable_variables is not None:
            trainable_variables = list(trainable_variables)
        if len(grads) > 0 and (optimizer.built or trainable_variables):
            variables = trainable_variables or list(optimizer._trainable_variables)
            if optimizer.gradient_accumulation_steps:
                grads = self._reduce_in_last_pass(grads, variables)
            else:
                grads = self._reduce(grads, variables)
        return type(optimizer).apply(optimizer, grads, trainable_variables)

    def _reduce(self, gradients: Sequence[Any], variables: list[Any]) -> list[Any]:
        updaters = updaters_of(self.optimizer)
        clips_globally = any(each.global_clipnorm for each in updaters)
        if clips_globally and not self.local.ids().isdisjoint(map(id, variables)):
            raise ValueError(
                "with local variables, global_clipnorm would scale the shared gradients "
                "differently on each rank; use clipnorm"
            )
        checked = updaters if self.checks_rates else []
        rates = [ops.convert_to_tensor(each.learning_rate) for each in checked]

        def reduce(shared: list[Any], sources: list[Any]) -> list[Any]:
            return backend.reduce_gradients(self.step, shared, sources, rates, self.sparse_as_dense)

        return self.local.reduce_others(
            gradients, variables, reduce, backend.divide_by_size, self.process_set
        )

    def _reduce_in_last_pass(self, gradients: Sequence[Any], variables: list[Any]) -> Any:
        """Moves what Keras has accumulated into this pass's gradients, so that it crosses once."""
        optimizer = self.optimizer
        if not optimizer.built:
            with keras.name_scope(optimizer.name):
                optimizer.build(variables)
        totals = []
        for gradient, variable in zip(gradients, variables, strict=True):
            held = optimizer._accumulated_gradients[optimizer._get_variable_index(variable)]
            zeros = ops.zeros_like(held)
            gradient = zeros if gradient is None else gradient
            if getattr(variable, "overwrite_with_gradient", False):
                totals.append(ops.maximum(held, gradient))
            else:
                earlier = held * (optimizer.loss_scale_factor or 1)
                totals.append(ops.add(earlier, backend.scale(gradient, self.pass_weight)))
            held.assign(zeros)
        is_last = ops.equal((optimizer._iterations + 1) % optimizer.gradient_accumulation_steps, 0)
        return ops.cond(is_last, lambda: self._reduce(totals, variables), lambda: totals)

    @backend.untraced
    def on_every_rank(self, condition: Any) -> Any:
        if self.process_set.excludes_this_rank():
            return condition
        objection = ops.cast(ops.logical_not(condition), "float32")
        vote = Step(Sum, 1, NoCompression, self.process_set)
        [objections] = backend.reduce_gradients(vote, [objection], [objection])
        return ops.equal(objections, 0)


def _skip_overflows_together() -> None:
    """model.compile() may put a LossScaleOptimizer around a distributed optimizer, which cannot
    tell. That would skip the step, and with it the reduction, on the ranks that overflow only."""
    check_here = LossScaleOptimizer.check_finite

    def check_finite(optimizer: LossScaleOptimizer, grads: Sequence[Any]) -> Any:
        is_finite = check_here(optimizer, grads)
        distribution = distribution_of(optimizer)
        return is_finite if distribution is None else distribution.on_every_rank(is_finite)

    LossScaleOptimizer.check_finite = check_finite


_skip_overflows_together()


def _accumulate(optimizer: Optimizer, passes: int) -> None:
    if checked_passes(passes) in (1, optimizer.gradient_accumulation_steps):
        return
    if optimizer.gradient_accumulation_steps or optimizer.built or _inside(optimizer):
        raise ValueError(
            "backward_passes_per_step needs a single optimizer that is not yet built and has no "
            "other gradient_accumulation_steps; set that when you make the optimizer instead"
        )
    optimizer.gradient_accumulation_steps = passes


def PartialDistributedOptimizer(
    optimizer: Optimizer,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = Average,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    local_layers: Any = None,
    scale_local_gradients: bool = True,
    *,
    check_learning_rates: bool = True,
) -> Optimizer:
    """DistributedOptimizer, except that each rank trains its `local_layers` by itself."""
    if not isinstance(optimizer, Optimizer):
        raise ValueError(f"expected a Keras 3 optimizer, such as Adam(), not {optimizer!r}")
    if distribution_of(optimizer) is not None:
        raise ValueError("the optimizer is distributed already; make a new one for each use")
    if op not in (Average, Sum):
        raise ValueError("a Keras optimizer's op must be Average or Sum")
    step = Step(op, gradient_predivide_factor, compression, process_set, marks_steps=True)
    local = LocalVariables(local_layers, scale_local_gradients)
    inner = optimizer.inner_optimizer if isinstance(optimizer, LossScaleOptimizer) else optimizer
    _accumulate(inner, backward_passes_per_step)
    weight = 1 if average_aggregated_gradients else backward_passes_per_step
    inner.apply = Distribution(
        inner, step, local, sparse_as_dense, check_learning_rates, weight
    ).apply
    optimizer.register_local_var = local.add
    return optimizer


def DistributedOptimizer(
    optimizer: Optimizer,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: int = Average,
    backward_passes_per_step: int = 1,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
    *,
    check_learning_rates: bool = True,
) -> Optimizer:
    """Makes `optimizer` reduce the gradients before it clips and applies them, and returns it.

    docs/keras.md describes the arguments.
    """
    return PartialDistributedOptimizer(
        optimizer,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        gradient_predivide_factor=gradient_predivide_factor,
        op=op,
        backward_passes_per_step=backward_passes_per_step,
        average_aggregated_gradients=average_aggregated_gradients,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
        check_learning_rates=check_learning_rates,
    )


def load_model(
    filepath: Any,
    custom_optimizers: Sequence[type] | None = None,
    custom_objects: dict[str, Any] | None = None,
    compression: Compressor = NoCompression,
    legacy_opts: bool = False,
    **options: Any,
) -> Any:
    """Loads a model, and passes its optimizer and `options` to DistributedOptimizer."""
    known = {each.__name__: each for each in custom_optimizers or ()} | (custom_objects or {})
    model = keras.models.load_model(filepath, custom_objects=known)
    if getattr(model, "optimizer", None) is not None:
        DistributedOptimizer(model.optimizer, compression=compression, **options)
        if keras.config.backend() == "tensorflow":
            model.jit_compile = False  # The file holds what "auto" meant where it was written.
    return model
