"""The session layer of the OpenClaw assistant gateway.

with openclaw.open("./state") as sessions:
    sessions.append("notes", {"role": "user", "content": "Hello"})
    print(sessions.history("notes"))
"""

__version__ = "0.5.0"

# Every command imports this module, so each public name is imported only on first use.
# Type checkers read the same names in __init__.pyi.
_NAMES = {
    "errors": (
        "BusyError",
        "ConfigError",
        "InvalidInputError",
        "NotAllowedError",
        "NotFoundError",
        "OpenClawError",
        "StoreError",
    ),
    "library.sessions": ("Sessions", "open"),
    "library.types": ("Address", "Message", "SessionInfo"),
    "maintenance.cleanup": ("Summary",),
    "maintenance.restoring": ("Restored",),
    "store.search.searching": ("Hit",),
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
