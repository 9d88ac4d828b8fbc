"""Experiments: the functions that run them, the cache that keeps their stages, and the notebook runner."""
