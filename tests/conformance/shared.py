"""The shared conformance suite lives outside the project, and its tests skip without it."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("OPENCLAW_SHARED", Path(__file__).parents[3] / "shared")).resolve()


def require():
    if not (SHARED / "conformance").is_dir():
        pytest.skip(f"no shared suite at {SHARED}: set OPENCLAW_SHARED", allow_module_level=True)


def load(name):
    require()
    spec = importlib.util.spec_from_file_location(name, SHARED / "conformance" / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
