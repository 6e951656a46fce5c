from ringrun.keras.callbacks import *  # noqa: F403
