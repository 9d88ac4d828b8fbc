"""The CLMSM objectives and their variants."""
