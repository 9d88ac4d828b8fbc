"""Tracking through commands: a network reads what each sentence does, and plain code works out the rest."""
