"""`track` and `align`. None of this belongs to either paper, and the papers' code imports none of it.

Start at `track.py` or `align.py`. `tracking/` and `world/` serve the first, and `aligning/` the second.
`retraining/` makes the shipped models again, from public data and from the texts in `labelled/`.
"""
