"""Hindsight differentiable policy optimisation (Alvo, Russo and Kanoria, 2023), with switches.

The return of whole episodes is differentiated through the environment's step and its shield. No
gradient passes an on-off choice, so those learn from replays.
"""

from jaxsafe.algorithms.model_based.base import ModelBased


class HDPO(ModelBased):
    differentiates = True
