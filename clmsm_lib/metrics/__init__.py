"""Scorers and intervals: pure functions."""
