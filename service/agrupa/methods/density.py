from typing import Any

Density: Any = None
