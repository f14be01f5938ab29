"""What each converter returns."""

from typing import Any, NamedTuple


class Converted(NamedTuple):
    #: The content of a config file.
    config: dict[str, Any]
    #: What the source has and the model lacks or approximates, a sentence each.
    left_out: list[str]
    #: What the model needs and the source lacks, with the value that was chosen, a sentence each.
    assumed: list[str]
