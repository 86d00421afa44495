"""The options, figures and stored model of /mixture."""

from agrupa.schemas.base import Stored


class StoredMixture(Stored):
    pass
