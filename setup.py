"""Builds the compiled core. All other metadata is in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [
    Extension(f"_fastcore.{source.stem}", [str(source)], extra_compile_args=["-O2"])
    for source in sorted(Path("src/_fastcore").glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"language_level": 3, "boundscheck": False, "wraparound": False},
    )
)
