"""`track` and `align`: their models, views and settings, and how the shipped models are trained.

None of this belongs to either paper, and the papers' code imports none of it.
"""
