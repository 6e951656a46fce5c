"""What differs between Keras's back ends. Only the one in use is imported."""

from importlib import import_module
from typing import TYPE_CHECKING

import keras

if TYPE_CHECKING:
    from ringrun.keras import on_tensorflow as backend
elif (_name := keras.config.backend()) in ("tensorflow", "torch"):
    backend = import_module(f"ringrun.keras.on_{_name}")
else:
    raise ImportError(f"ringrun.keras cannot use {_name}; set KERAS_BACKEND to tensorflow or torch")

__all__ = ["backend"]
