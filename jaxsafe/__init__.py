"""Fast, checked environments for safe reinforcement learning, in JAX.

Names are exported lazily, so `import jaxsafe` does not load JAX.
"""

import lazy_loader as _lazy

from jaxsafe.adapters.registration import register_with_gymnasium as _register_with_gymnasium

__version__ = "0.1.0"

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)

_register_with_gymnasium()
