"""The mixtures of corners on which the shield can fall back for the rest of a day."""

from itertools import permutations

import numpy as np
from scipy.optimize import linprog

#: Every ordered pair of products.
PAIRS = tuple(permutations(range(3), 2))
# How much a mixture's balance counts against its speed, in the one that follows the orders.
_BALANCE = 20.0


def mixtures(vertices: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Weights by mixture and corner. The first makes the products in the shares of `orders`.

    Then come the fastest, the slowest, and those that gain most of one product on another.
    """
    is_made = vertices.max(axis=0) > 0
    counts = is_made & (orders > 0)
    if not counts.any():
        return np.eye(1, len(vertices))
    paces = vertices[:, counts] / orders[counts]
    balanced, fastest = (_fastest(paces / paces.max(), weight) for weight in (_BALANCE, 0))
    hours = vertices / np.maximum(balanced @ vertices, 1e-6 * vertices.max())
    corners = [np.argmax(hours[:, gains] - hours[:, loses]) for gains, loses in PAIRS]
    tilted = np.eye(len(vertices))[corners]
    slowest = np.eye(len(vertices))[np.argmin(hours.max(axis=1))]
    between = (balanced + fastest) / 2
    table = np.array([balanced, fastest, between, slowest, *tilted, *(tilted + fastest) / 2])
    return table[np.sort(np.unique(table.round(6), axis=0, return_index=True)[1])]


def _fastest(paces: np.ndarray, balance: float) -> np.ndarray:
    """The weights with the best pace of the slowest product, less `balance` times the spread."""
    corners, products = paces.shape
    ones, zeros = np.ones((products, 1)), np.zeros((products, 1))
    result = linprog(
        np.append(np.zeros(corners), [-1 - balance, balance]),
        A_ub=np.block([[-paces.T, ones, zeros], [paces.T, zeros, -ones]]),
        b_ub=np.zeros(2 * products),
        A_eq=np.append(np.ones(corners), [0, 0])[None],
        b_eq=[1],
    )
    weights = np.maximum(result.x[:corners], 0)
    return weights / weights.sum()
