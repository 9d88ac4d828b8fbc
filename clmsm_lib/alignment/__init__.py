"""Aligning the actions of two procedures: the paper's aligners, our own, and simple baselines."""
