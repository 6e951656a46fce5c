"""Horovod's other name for ringrun.keras."""

from ringrun.keras import *  # noqa: F403
