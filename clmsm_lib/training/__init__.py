"""Encoders, and the one training loop."""
