"""The corners of the plant's operating region."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import ConvexHull

from jaxsafe.envs.operations.short_names import name_key

# A region thinner than this share of its largest value counts as flat.
_FLATNESS = 1e-10


def vertices(points: Mapping[str, Sequence[float]]) -> list[str]:
    """The labels of the points that are no mixture of the others, in their given order."""
    # Taken in order of name, which decides between points that coincide.
    labels = sorted(points, key=name_key)
    table = np.array([points[label] for label in labels])
    offsets = table - table[0]
    _, extents, axes = np.linalg.svd(offsets, full_matrices=False)
    dimensions = np.count_nonzero(extents > _FLATNESS * table.max() * np.sqrt(len(table)))
    if dimensions == 0:
        return labels[:1]
    # Qhull refuses a flat region, so that is taken in its own plane or line.
    if dimensions < table.shape[1]:
        table = offsets @ axes[:dimensions].T
    corners = [table.argmin(), table.argmax()] if dimensions == 1 else ConvexHull(table).vertices
    extreme = {labels[index] for index in corners}
    return [label for label in points if label in extreme]
