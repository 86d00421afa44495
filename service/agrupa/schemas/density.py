"""The options, figures and stored model of /density."""

from agrupa.schemas.base import Stored


class StoredExemplars(Stored):
    pass
