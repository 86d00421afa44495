"""What a model stores of transforms and principal components."""

from agrupa.schemas.base import Stored


class StoredTransform(Stored):
    pass


class StoredComponents(Stored):
    pass
