"""Checks JSON against the request types of the official `openai` and `anthropic` packages."""

import collections.abc
import types
from functools import cache
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict


@cache
def _fields(kind):
    hints = get_type_hints(kind, include_extras=True)
    required = {name for name, hint in hints.items() if get_origin(hint) is Required}
    return hints, required


def misfit(value, kind, where="body"):
    """The first place where a value is not of the type, or None. An unknown field is one."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return misfit(value, inner[0], where)
    if origin in (Union, types.UnionType):
        found = [misfit(value, each, where) for each in inner]
        return None if None in found else max(found, key=len)
    if origin is Literal:
        return None if value in inner else where
    if is_typeddict(kind):
        hints, required = _fields(kind)
        if not isinstance(value, dict):
            return where
        if odd := (value.keys() - hints.keys()) | (required - value.keys()):
            return f"{where}.{min(odd)}"
        return _first(misfit(each, hints[name], f"{where}.{name}") for name, each in value.items())
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else where
    if origin is not None:
        if not isinstance(value, list):
            return where
        return _first(misfit(each, inner[0], f"{where}[{n}]") for n, each in enumerate(value))
    if kind in (Any, object):
        return None
    return None if isinstance(value, (int, float) if kind is float else kind) else where


def _first(places):
    return next(filter(None, places), None)
