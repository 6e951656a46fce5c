"""The errors that are ringrun's own. A bad argument is a ValueError or a TypeError."""


class InternalError(RuntimeError):
    """A collective failed. This is Horovod's HorovodInternalError."""


class MismatchError(InternalError):
    """The ranks made different calls. Every rank gets this, and later calls still work."""


class AbortedError(InternalError):
    """A rank or the launcher is gone, and only shutdown() is left."""


class OutOfSyncError(RuntimeError, AssertionError):
    """Something that must be the same on all ranks is not. Every rank gets this."""


class JobError(RuntimeError):
    """A job of ringrun.run() failed, other than by an exception that can be raised again."""


HorovodInternalError = InternalError
