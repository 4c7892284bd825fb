def flaw_of(value: object, depth_max: int) -> str | None:
    """The first thing in a value that JSON has no form for, in words. Tuples pass for lists."""
