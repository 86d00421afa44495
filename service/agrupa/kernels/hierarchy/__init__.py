"""Trees: building, ordering and cutting them."""
