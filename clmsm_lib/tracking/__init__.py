"""Trackers: from a procedure and its entities to a grid."""
