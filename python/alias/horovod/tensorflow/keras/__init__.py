from ringrun.keras import *  # noqa: F403
