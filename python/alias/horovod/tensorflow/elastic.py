from ringrun.tensorflow.elastic import *  # noqa: F403
