"""Stages, their cache, and the notebook runner."""
