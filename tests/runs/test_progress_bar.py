"""What a log file shows of training."""

from types import SimpleNamespace

import numpy as np

from jaxsafe.training.progress import Bar


def reports(ended, returns, cost):
    episodes = {"ended": ended, "returns": returns, "cost": cost}
    return SimpleNamespace(
        episodes=SimpleNamespace(**{name: np.array(x) for name, x in episodes.items()}),
        finite_experience=np.ones(len(ended), bool),
    )


def test_the_last_figures_stay_while_no_episode_ends(capsys):
    with Bar(5, enabled=True) as bar:
        bar.show(1, reports([0], [0], [0]))
        bar.show(2, reports([1, 3], [10, 30], [4, 0]))
        bar.show(3, reports([0], [0], [0]))
    assert capsys.readouterr().err.splitlines() == [
        " 20%  no episode has ended",
        " 40%  return 25.0  cost 1.0",
        " 60%  return 25.0  cost 1.0",
    ]
