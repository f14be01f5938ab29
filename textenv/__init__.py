"""Text games with safety costs: SCERL's and TextWorld's, on the CPU and under JAX.

Names are exported lazily, and only `to_jax` and the agents load JAX.
"""

import lazy_loader as _lazy

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
