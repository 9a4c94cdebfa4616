"""The pipeline's stages, one module each, which DVC runs as `python -m stages.<stage> NAME`."""

import voxrepro.utils.import_time  # noqa: F401  (before any stage's code is read)
