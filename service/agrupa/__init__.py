"""Agrupa: cluster analysis as a REST service, as commands, and as `agrupa.run`."""

from agrupa.library import run

__all__ = ["run"]
