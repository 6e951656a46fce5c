from ringrun.elastic import *  # noqa: F403
