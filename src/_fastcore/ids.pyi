def new_id() -> str:
    """A version 4 UUID."""
