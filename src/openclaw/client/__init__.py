"""Finding and calling a gateway."""
