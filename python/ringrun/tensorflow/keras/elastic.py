from ringrun.keras.elastic import *  # noqa: F403
