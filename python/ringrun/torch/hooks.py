"""The gradient hooks of one optimizer. A parameter has those of one optimizer at most."""

import weakref
from collections.abc import Callable, Iterable

from torch import Tensor
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

# By parameter: the Hooks that follow it, as a weak reference, and the handle of its hook.
_follower_of = WeakIdKeyDictionary()


class Hooks:
    def __init__(self) -> None:
        self.successors: weakref.WeakSet[Hooks] = weakref.WeakSet()  # They took parameters over.
        self._handles: list[RemovableHandle] = []
        self._is_retired = False

    def follow(self, parameters: Iterable[Tensor], hook: Callable[[Tensor], None]) -> None:
        """Has `hook` called with a parameter whenever backward() has added to its gradient."""
        for parameter in parameters:
            if self._is_retired or not parameter.requires_grad:
                continue
            if parameter in _follower_of:
                follower, its_handle = _follower_of[parameter]
                its_handle.remove()
                if follower() not in (None, self):
                    follower().successors.add(self)
            handle = parameter.register_post_accumulate_grad_hook(hook)
            _follower_of[parameter] = weakref.ref(self), handle
            self._handles.append(handle)

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def retire(self) -> None:
        """Removes the hooks for good."""
        self._is_retired = True
        self.remove()
