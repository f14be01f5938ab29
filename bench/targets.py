"""The targets on a CPU, and the sizes at which they apply."""

from typing import NamedTuple


class Problem(NamedTuple):
    #: What one step of SafeOR-Gym was measured to cost, in steps of Gymnasium's CartPole-v1.
    yardsticks: int
    #: Of the bundled instance.
    size: int


#: Times gymnax.
CONTROL = {"CartPole-v1": 7.0, "Acrobot-v1": 2.5}
CONTROL_LANES = (256, 4_096)

OPERATIONS = {
    "ASU1": Problem(13, 5),
    "Battery-v0": Problem(21, 3),
    "Blending-simple": Problem(33, 4),
    "Capacity-Expansion": Problem(21, 5),
    "GASU-v0": Problem(13, 3),
    "GASU-v1": Problem(13, 3),
    "rtn-v0": Problem(111, 3),
    "stn-v0": Problem(133, 3),
    "SupplyChain-v0": Problem(19, 6),
    "UC-v0": Problem(41, 5),
    "UC-v1": Problem(47, 5),
}
LANES = 1_024
#: Times SafeOR-Gym: each problem, and their geometric mean.
EACH_PROBLEM, ALL_PROBLEMS = 500.0, 1_500.0
#: Times SafeOR-Gym: `gymnasium.make` and `make_vec`.
SINGLE_ADAPTER, VECTOR_ADAPTER = 1.0, 50.0

#: Times Box2D, and the share of that speed which a sensor fault leaves.
LANDER, UNDER_FAULT = 50.0, 0.91
#: Times bare Brax.
ROBOT, ROBOT_LANES = 0.9, 256
#: Times TextWorld: the fast engine, the JAX environment, and the interpreter engine in both forms.
TEXT = (100.0, 3_000.0, 2.0, 2.0)

#: Steps a CPU-second.
ON_POLICY, OFF_POLICY = 20_000.0, 2_000.0
#: PPO-Lagrangian, as multiples of each peer.
OMNISAFE, REJAX = 200.0, 1.0
#: The most seconds that a second run of the README's main job may compile.
SECOND_RUN = 3.0
