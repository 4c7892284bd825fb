"""BM25, with the constants and the formulas that Tantivy uses."""

from math import log

_K1, _B = 1.2, 0.75


def rarity(having: int, total: int) -> float:
    return log(1 + (total - having + 0.5) / (having + 0.5))


def saturation(times: float, relative_length: float) -> float:
    """What a term's rarity is multiplied by, in a text that has it so many times."""
    return times * (_K1 + 1) / (times + _K1 * (1 - _B + _B * relative_length))
