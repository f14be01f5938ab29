"""Learners that use the environment as a model: they replay its episodes and differentiate it."""
