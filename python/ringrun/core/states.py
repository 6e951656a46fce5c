"""What an elastic job keeps across failures, and hands to the workers that come later."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ringrun.core.arrays import arrays
from ringrun.core.objects import broadcast_object
from ringrun.core.process_sets import global_process_set
from ringrun.core.request import Max
from ringrun.core.steps import is_marked_as_local, mark_as_local
from ringrun.exceptions import HostsUpdatedInterrupt


class State:
    """The base of all states. A subclass defines save(), restore(), sync() and perhaps reset().

    Its sync() must copy from `root_rank`, and say so by setting `syncs_from_root_rank`.
    """

    syncs_from_root_rank = False

    def __init__(self, *_: Any, **__: Any) -> None:
        self.root_rank = 0  # A rank that holds the latest commit.
        self.lacks_latest_commit = False  # As sync() begins.
        self.commit_number: int | None = None  # None until the first sync().
        self._reset_callbacks: list[Callable[[], Any]] = []

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], Any]]) -> None:
        """Has these called whenever this worker has joined a new set of ranks."""
        self._reset_callbacks.extend(callbacks)

    def on_reset(self) -> None:
        self.reset()
        for callback in self._reset_callbacks:
            callback()

    def commit(self) -> None:
        """Makes this the point to which a failure returns. Every rank must call it."""
        self.commit_locally()
        if self._resize_is_due(has_saved=True):
            raise HostsUpdatedInterrupt

    def check_host_updates(self) -> None:
        """Like commit(), but saves only if the ranks are about to change."""
        if self._resize_is_due(has_saved=False):
            self.commit_locally()
            raise HostsUpdatedInterrupt

    def hold(self, commit_number: int) -> None:
        self.save()
        self.commit_number = commit_number
        global_process_set.communicator().committed(commit_number)

    def commit_locally(self) -> None:
        """Like commit(), but does not let the ranks change."""
        self._confirm_results()
        if self.commit_number is None:
            self.save()
        else:
            self.hold(self.commit_number + 1)

    def _confirm_results(self) -> None:
        """Results on a GPU are garbage if a rank dies before they are complete."""

    def _resize_is_due(self, has_saved: bool) -> bool:
        world = global_process_set.communicator()
        if not world.is_elastic():
            return False
        news = np.array([world.resize_pending(), self.commit_number or 0])
        is_due, latest = arrays.allreduce_(news, name="elastic.commit", op=Max).tolist()
        if self.commit_number is not None and (has_saved or is_due):
            self.commit_number = latest  # A rank that was in join() has missed some.
        return bool(is_due)

    def save(self) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        pass


class ObjectState(State):
    """Keeps its keyword arguments as attributes.

    One that has state_dict() and load_state_dict() is saved and restored through them, and so
    stays the same object. Any other is copied.
    """

    syncs_from_root_rank = True

    def __init__(self, **values: Any) -> None:
        super().__init__()
        if taken := [name for name in values if name in vars(self) or name in dir(ObjectState)]:
            raise ValueError(
                f"{taken[0]!r} is one of a state's own attributes; choose another name"
            )
        self._names = self._copied_names(values)
        for name, value in values.items():
            setattr(self, name, value)
        self.save()

    def _copied_names(self, values: dict[str, Any]) -> list[str]:
        return list(values)

    def save(self) -> None:
        self._saved = copy.deepcopy(self._contents())

    def restore(self) -> None:
        self._load(copy.deepcopy(self._saved))

    def sync(self) -> None:
        # The root loads its own too, so that all ranks' objects react alike.
        self._load(self._broadcast(self._contents()))

    def _broadcast(self, contents: dict[str, Any]) -> Any:
        return broadcast_object(contents, self.root_rank)

    def _keeper(self, value: Any) -> Any:
        """What saves and loads a value in place, or None."""
        return value if hasattr(value, "state_dict") and hasattr(value, "load_state_dict") else None

    def _contents(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._names}
        return {
            name: value if (keeper := self._keeper(value)) is None else keeper.state_dict()
            for name, value in values.items()
        }

    def _load(self, contents: dict[str, Any]) -> None:
        for name, value in contents.items():
            if (keeper := self._keeper(getattr(self, name))) is None:
                setattr(self, name, value)
            else:
                keeper.load_state_dict(value)


# A plain list of Keras's variables shows what they are by their names only.
def _is_accumulator(variable: Any) -> bool:
    return "gradient_accumulator" in variable.name


def _is_local(variable: Any) -> bool:
    is_seed = "seed_generator_state" in variable.name
    return is_seed or _is_accumulator(variable) or is_marked_as_local(variable)


class VariableState(ObjectState):
    """For frameworks whose variables are assigned to. A *holder* is one, or an object with some."""

    syncs_from_root_rank = True

    def __init__(self, **values: Any) -> None:
        self._holder_names = [name for name, value in values.items() if self._holders_in(value)]
        for name in self._holder_names:
            holders = self._holders_in(values[name])
            empty = [] if any(map(self._variables_of, holders)) else holders
            if unbuilt := [each for each in holders if not getattr(each, "built", True)] or empty:
                raise ValueError(
                    f"the {type(unbuilt[0]).__name__} in {name!r} has no variables yet, so a new "
                    "worker could not receive them; call its build() before you make the state"
                )
        super().__init__(**values)

    def register_local_var(self, var: Any) -> None:
        """Leaves this variable out of sync(), so that each rank keeps its own."""
        mark_as_local(var)

    def save(self) -> None:
        super().save()
        self._values = [(variable, self._copy(variable)) for variable in self._variables()]

    def restore(self) -> None:
        super().restore()
        for variable, value in self._values:
            variable.assign(value)

    def sync(self) -> None:
        super().sync()
        variables = self._variables()
        if self.lacks_latest_commit:  # The root may have applied these gradients since.
            for each in filter(_is_accumulator, variables):
                each.assign(np.zeros(each.shape))
        # A new worker has not yet made the tapes that mark their local variables.
        candidates = self._without_local(variables, [])
        marks = arrays.allreduce(np.array([*map(_is_local, candidates)], np.uint8), op=Max)
        local = [each for each, is_local in zip(candidates, marks, strict=True) if is_local]
        self._broadcast_variables(self._without_local(candidates, local))

    def _copied_names(self, values: dict[str, Any]) -> list[str]:
        return [name for name in values if name not in self._holder_names]

    def _holders(self) -> list[Any]:
        values = (getattr(self, name) for name in self._holder_names)
        return [holder for value in values for holder in self._holders_in(value)]

    def _variables(self) -> list[Any]:
        found = (each for holder in self._holders() for each in self._variables_of(holder))
        return list({id(each): each for each in found}.values())

    def _holders_in(self, value: Any) -> list[Any]:
        raise NotImplementedError

    def _variables_of(self, holder: Any) -> list[Any]:
        raise NotImplementedError

    def _without_local(self, variables: list[Any], local: list[Any]) -> list[Any]:
        """Also leaves out what the optimizers keep for `local`, or know to be local."""
        raise NotImplementedError

    def _copy(self, variable: Any) -> Any:
        raise NotImplementedError

    def _broadcast_variables(self, variables: list[Any]) -> None:
        raise NotImplementedError
