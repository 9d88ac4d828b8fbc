"""Figures that others published. None of them was measured here."""
