def trim(text: str) -> str:
    """Strip white space as JavaScript does."""

def fold(text: str) -> str:
    """Trim, then lower-case."""

def normalize(key: str) -> str:
    """Fold a key, keeping the case of Signal group ids and Matrix room ids."""

def split(key: str) -> tuple[str | None, str]:
    """The agent id and rest of a normalised key; None and the key if it names no agent."""

def classify(key: str) -> int:
    """The bits of `_fastcore.flags` that follow from a normalised key."""
