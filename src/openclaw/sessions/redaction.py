"""Takes credentials, image data and this machine's paths out of what is to be shared."""

import re
from typing import Any

_HIDDEN = "[redacted]"
_NAMES = r"(?:(?:api|private)[_-]?key|secret|passw(?:or)?d|authorization|cookie|credentials?|token)"
_SECRET_FIELD = re.compile(_NAMES + "$", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|\b(?:sk-|gh[pousr]_|github_pat_|xox[abprs]-|AIza|AKIA|npm_|hf_|gsk_)[\w-]{16,}"
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+"
    r"|\b\d{8,12}:[\w-]{30,}"
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|(?<=://)[^\s/:@]{1,256}:[^\s/@]{1,256}(?=@)"
    r"|(?<=;base64,)[\w+/=]+"
)
_ASSIGNMENT = re.compile(rf"""({_NAMES}["']?\s?[:=]\s?["']?)[^\s"',;&]{{4,}}""", re.IGNORECASE)


class Redactor:
    def __init__(self, places: dict[str, str]) -> None:
        """`places` maps each directory to its placeholder."""
        longest_first = sorted(places, key=len, reverse=True)
        self._places = [(path, places[path]) for path in longest_first if len(path) > 1]

    def clean(self, value: Any) -> Any:
        if isinstance(value, str):
            for path, name in self._places:
                value = value.replace(path, name)
            return _ASSIGNMENT.sub(rf"\1{_HIDDEN}", _SECRET_TEXT.sub(_HIDDEN, value))
        if isinstance(value, list):
            return list(map(self.clean, value))
        if not isinstance(value, dict):
            return value
        is_image = value.get("type") in ("image", "base64")
        return {
            name: _HIDDEN
            if _SECRET_FIELD.search(name) or (is_image and name == "data")
            else self.clean(item)
            for name, item in value.items()
        }
