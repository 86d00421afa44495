"""The endpoints on a `source`: the same kernels on each part, and partial results combined here."""
