"""Parts for entry names, made from the names that a config file gives its items."""

import re
from collections.abc import Sequence


def short_names(names: Sequence[str]) -> dict[str, str]:
    """Each name's letters and digits, or its position if those would not tell the names apart.

    The parts hold no underscore, so names that are joined from them stay distinct too.
    """
    parts = [re.sub(r"[^A-Za-z0-9]", "", name) for name in names]
    if not all(parts) or len(set(parts)) < len(parts):
        parts = [str(position) for position in range(len(names))]
    return dict(zip(names, parts, strict=True))
