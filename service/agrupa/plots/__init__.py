"""Results to pictures, and to the report. Imported on first use, since Matplotlib is slow to load."""

import os

from agrupa.settings import Settings

# Matplotlib keeps a font list, and the cache folder may be the only writable one.
os.environ.setdefault("MPLCONFIGDIR", str(Settings().cache_dir / "matplotlib"))
