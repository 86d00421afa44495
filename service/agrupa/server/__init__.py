"""HTTP: routes, negotiation and errors. It moves bytes and computes nothing."""
