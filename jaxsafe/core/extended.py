"""The state and parameters of a wrapper, which extend those inside."""

from typing import Any, Self

from flax import struct

from jaxsafe.core.formatting import listing
from jaxsafe.core.structs import PyTree


class Extended(struct.PyTreeNode):
    """Adds fields to `inner`, whose own fields can still be read and replaced from here."""

    inner: PyTree

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs, repr=False)
        cls.replace = Extended._replace  # type: ignore[method-assign, assignment]

    def __repr__(self) -> str:
        return listing(self)

    def __getattr__(self, name: str) -> Any:
        if name == "inner" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def _replace(self, **updates: Any) -> Self:
        fields = {name: updates.pop(name, value) for name, value in vars(self).items()}
        if updates:
            fields["inner"] = fields["inner"].replace(**updates)
        return type(self)(**fields)
