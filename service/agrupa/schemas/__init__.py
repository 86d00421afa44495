"""Request and response models. Those of a clustering method are in its own module."""
