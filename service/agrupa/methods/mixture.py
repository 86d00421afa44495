from typing import Any

Mixture: Any = None
