"""Jobs that have broken a promise, written out so that they outlast a change in the drawing."""

from .scenario import Fault, Scenario

ONE, TWO = ("node1",), ("node1", "node2")

REGRESSIONS = [
    # A frozen launcher blamed ssh for the agents that had given up.
    Scenario(5, "elastic", TWO, 1, (Fault("launcher", "freeze", "node1", "start"),)),
    # A frozen agent kept its workers' children for ever.
    Scenario(
        19,
        "elastic",
        ONE,
        2,
        (Fault("agent", "freeze", "node1", "training", 0.068),),
        leaves_daemons=True,
    ),
    # A frozen keeper outlived the job.
    Scenario(29, "elastic", TWO, 2, (Fault("keeper", "freeze", "node1", "start", 0.005),)),
    # A killed keeper read as "ssh exited with status 255".
    Scenario(
        35,
        "elastic",
        TWO,
        1,
        (Fault("keeper", "kill", "node2", "start"),),
        spares=("node3",),
        min_np=2,
        shares_ssh=True,
    ),
    # The lost host was the last to close, and a rank that had failed for want of it got the blame.
    Scenario(87, "plain", TWO, 1, (Fault("agent", "kill", "node2", "start", 0.009),)),
    # A failure while the others were inside ringrun_init ended them too.
    Scenario(
        10938,
        "discovery",
        TWO,
        2,
        (Fault("keeper", "kill", "node1", "login", 0.012),),
        spares=("node3",),
        min_np=4,
    ),
    # The wait for hosts counted as idleness.
    Scenario(
        11359,
        "elastic",
        ("node1", "node2", "head"),
        2,
        (
            Fault("link", "kill", "node1", "probe", 0.001),
            Fault("worker", "freeze", "head", "recovery", 0.001, 1),
        ),
        spares=("node3",),
        ends_stalls=True,
    ),
    # The state was called lost while word of a survivor's first commit was on its way.
    Scenario(
        643,
        "elastic",
        (*TWO, "node3"),
        2,
        (Fault("link", "kill", "node2", "start", 0.001), Fault("ssh", "kill", "node1", "recovery")),
        spares=("node4",),
    ),
    # A rank that was introducing itself to a frozen one did not hear of the abort.
    Scenario(
        845,
        "plain",
        ("node1",),
        2,
        (Fault("worker", "freeze", "node1", "probe", 0, 1),),
        ends_stalls=True,
    ),
]
