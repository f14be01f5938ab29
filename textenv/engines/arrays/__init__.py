"""The engine that steps tables under JAX."""
