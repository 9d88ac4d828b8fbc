"""Each method as stages, which are built once and cached. torch is imported only when one is built."""
