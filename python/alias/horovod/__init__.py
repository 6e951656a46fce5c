"""Horovod's module names, for scripts that run on ringrun unchanged."""

from ringrun import run as run

# The release whose interface this is. Libraries compare it to choose their calls.
__version__ = "0.28.1"
