"""`python -m clmsm_lib`, the same as `clmsm`."""

from clmsm_lib.cli import main

main()
