"""Pre-training, entity tracking and action alignment for procedural text.

The names in `__all__` and the `clmsm` command are the stable interface. The subpackages serve the notebooks.
"""

from clmsm_lib.errors import InputError
from clmsm_lib.procedure import Event, Grid, Procedure, Track

__version__ = "0.1.0"
__all__ = ["Event", "Grid", "InputError", "Procedure", "Track", "__version__"]
