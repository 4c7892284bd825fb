"""How hard a model is asked to reason."""

import re

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "adaptive", "max")
_OTHER_NAMES = {
    "none": "off",
    "false": "off",
    "disabled": "off",
    "on": "low",
    "true": "low",
    "auto": "adaptive",
    "extrahigh": "xhigh",
    "highest": "high",
    "ultra": "max",
}


def thinking_level(name: object) -> str:
    if isinstance(name, dict):  # Moonshot's own form, in which "enabled" is its default.
        return "off" if name.get("type") == "disabled" else ""
    """The level that a name stands for, or "" if it stands for none."""
    word = "" if name is None else re.sub(r"[\s_-]", "", str(name).lower())
    return word if word in LEVELS else _OTHER_NAMES.get(word, "")
