"""The errors that are ringrun's own. A bad argument is a ValueError or a TypeError."""


class InternalError(RuntimeError):
    """A collective failed. This is Horovod's HorovodInternalError."""


class MismatchError(InternalError):
    """The ranks made different calls. Every rank gets this, and later calls still work."""


class AbortedError(InternalError):
    """A rank or the launcher is gone, and only shutdown() is left."""


class OutOfSyncError(RuntimeError, AssertionError):
    """Something that must be the same on all ranks is not. Every rank gets this."""


class HostsUpdatedInterrupt(RuntimeError):
    """The ranks of an elastic job are about to change. Let it reach elastic.run()."""

    def __init__(self, skip_sync: bool = False) -> None:
        super().__init__("the job's ranks are changing; call this inside elastic.run()")
        self.skip_sync = skip_sync


class JobError(RuntimeError):
    """A job of ringrun.run() failed, other than by an exception that can be raised again."""


HorovodInternalError = InternalError
