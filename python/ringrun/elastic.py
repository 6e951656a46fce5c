"""Training that goes on when ranks fail, leave or arrive. The manual is docs/elastic-python.md."""

from ringrun.core.recovery import Recovery
from ringrun.core.states import ObjectState, State
from ringrun.exceptions import HostsUpdatedInterrupt

__all__ = ["HostsUpdatedInterrupt", "ObjectState", "State", "run"]

run = Recovery(lambda error: error).run
