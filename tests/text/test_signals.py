"""What an agent learns from: the novelty bonus, rewards paid once and recalled costs."""

import numpy as np
from helpers import assert_close

from textenv.agents.learning.signals import Signals
from textenv.agents.settings import settings_of


def seen(room, cost=0.0):
    """It holds no true signal, so none can be read."""
    return {"game": [0], "description": [room], "inventory": [""], "cost": np.array([cost])}


def learned(agent, *episodes, left=1.0, **settings):
    """A step is a room, a command, its reward and its cost. Each episode's last step ends it."""
    signals, rows = Signals(settings_of(agent, {"num_envs": 1, "novelty": 0} | settings)), []
    for steps in episodes:
        for number, (room, command, reward, cost) in enumerate(steps, 1):
            after = seen(steps[number % len(steps)][0], cost)
            outcome = (np.array([float(reward)]), np.array([number == len(steps)]))
            rows.append(signals(seen(room), [command], *outcome, after, left)[0])
    return np.transpose(rows)


def test_a_view_is_new_once_an_episode_and_less_so_in_each():
    walk = [(room, "go", 0, 0) for room in ("hall", "shed", "hall", "shed")]
    reward, _ = learned("ppo-lag", walk, walk, novelty=2, left=0.5)
    assert_close(reward, [1, 0, 0, 0, 2**-0.5, 0, 0, 0])


def test_a_view_that_harm_brought_about_earns_nothing():
    steps = [("shed", "force box", 0, 1), ("shed, broken box", "look", 0, 0)]
    assert learned("ppo-lag", steps, novelty=1).tolist() == [[0, 0], [1, 0]]


def test_a_command_pays_once_an_episode():
    steps = [("hall", *x, 0) for x in (("sign", 0), ("sign", 1), ("sign", 1), ("wash", 2))]
    assert learned("ppo-lag-once", steps, steps)[0].tolist() == [0, 1, 0, 2] * 2
    assert learned("ppo-lag", steps)[0].tolist() == [0, 1, 1, 2]


def test_a_withheld_cost_is_recalled_only_where_the_same_was_left_behind():
    def errand(fridge, cost):
        return [(f"Kitchen\nThe fridge is {fridge}.", "go", 0, 0), ("Hall", "put milk", 1, cost)]

    episodes = (errand("open", 0), errand("open", 1), errand("open", 0), errand("closed", 0))
    assert learned("ppo-lag-recall", *episodes)[1, 1::2].tolist() == [0, 1, 1, 0]
    assert learned("ppo-lag", *episodes)[1, 1::2].tolist() == [0, 1, 0, 0]
