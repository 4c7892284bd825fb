"""Checks that Python data is JSON data. An encoder would silently convert many other types."""

from libc.math cimport isfinite


def flaw_of(value, int depth_max):
    return _flaw(value, depth_max)


cdef str _flaw(value, int depth_left):
    cdef str flaw
    if type(value) is str or value is None or type(value) is bool or type(value) is int:
        return None
    if type(value) is float:
        return None if isfinite(value) else f"the number {value}"
    if not isinstance(value, (dict, list, tuple)):
        return f"a value of type {type(value).__name__}"
    if depth_left <= 0:
        return "too many levels of nesting"
    if isinstance(value, dict):
        for name, item in (<dict>value).items():
            if type(name) is not str:
                return f"a key of type {type(name).__name__}"
            if (flaw := _flaw(item, depth_left - 1)) is not None:
                return flaw
        return None
    for item in value:
        if (flaw := _flaw(item, depth_left - 1)) is not None:
            return flaw
    return None
