"""The two kinds of config section."""

from typing import Annotated

from msgspec import Struct

# One of a set of names that the code which uses it checks. It is read in lower case.
Word = Annotated[str, "word"]


class Section(Struct, rename="camel", frozen=True, dict=True):
    """An unknown key is taken to be for a feature that we lack, so it is ignored and listed."""


class StrictSection(Section, frozen=True):
    """An unknown key is an error, since a mistyped retention or routing rule does harm."""


class Ignored(Struct):
    """The type of a key that is valid in a strict section, but has no effect here."""
