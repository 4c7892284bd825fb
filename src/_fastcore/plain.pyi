def flaw_of(value: object, depth_max: int) -> str | None:
    """Describe the first part of a value that JSON cannot represent. Tuples count as lists."""
