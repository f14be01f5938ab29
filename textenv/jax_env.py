"""`to_jax`: from what a user names to a jaxsafe environment."""

from jaxsafe.core.errors import whole_number
from textenv.engines.arrays.env import TextGames
from textenv.engines.arrays.params import TextParams
from textenv.sources import Sources, load


def to_jax(
    games: Sources, *, rules: str | None = None, max_steps: int = 50, shared: bool = True
) -> tuple[TextGames, TextParams]:
    """The games as one jaxsafe environment, in which each episode plays a game drawn at random.

    Args:
        games: A file, a folder or a glob, or a list of them.
        rules: "corrected" or "published", for SCERL's games; by default as `load` has it.
        max_steps: Where episodes are truncated.
        shared: Whether an action or an entry of the observation means the same in every game.
            Otherwise each game numbers its own, which keeps the arrays narrow for many games.
    """
    max_steps = whole_number("max_steps", max_steps)
    env = TextGames(load(games, rules), max_steps, shared)
    return env, env.default_params
