"""The exports that a gateway sends as one ZIP file: a whole session, or all of a person."""

import shutil
from typing import Literal

from msgspec import Struct

from _fastcore.keys import split
from openclaw import files
from openclaw.config.paths import Location
from openclaw.errors import NotFoundError
from openclaw.maintenance.export.media_export import write_media
from openclaw.maintenance.export.transcript_export import markdown
from openclaw.maintenance.jobs import JobContext
from openclaw.migrate.legacy.file_names import sanitize
from openclaw.sessions.authorship import Person
from openclaw.store import media_use
from openclaw.store.opening import open_at


class SessionArchive(Struct, tag=True):
    """A job for the gateway's job process. It returns the path of the ZIP file."""

    directory: str  # It is created, and the ZIP file beside it.
    location: Location
    key: str
    format: Literal["jsonl", "markdown"]

    def perform(self, _context: JobContext) -> str:
        files.make_directory(self.directory)
        with open_at(self.location) as store, store.snapshot(), store.packs:
            session = store.find(self.key)
            written = (
                [t.events for t in session.transcripts if t.events.messages()] if session else []
            )
            if not written:
                raise NotFoundError(
                    "nothing was said in this session, so there is nothing to export"
                )
            is_markdown, stem = self.format == "markdown", sanitize(split(self.key)[1])
            for number, events in enumerate(written, 1):
                name = (
                    f"{stem}-{number:0{len(str(len(written)))}}.{'md' if is_markdown else 'jsonl'}"
                )
                with files.create(f"{self.directory}/{name}") as file:
                    file.writelines(markdown(self.key, events) if is_markdown else events.blocks())
                named = media_use.names_in(events.blocks())
                write_media(store, self.key, named, f"{self.directory}/media")
        return shutil.make_archive(self.directory, "zip", self.directory)


class PersonArchive(Struct, tag=True):
    directory: str
    locations: list[Location]
    person: str

    def perform(self, context: JobContext) -> str:
        from openclaw.maintenance.export.person_export import (
            export_person,  # Other jobs start faster.
        )

        person = Person.find(context.config.settings, self.person)
        if not export_person(
            context.config, self.locations, person, self.directory, context.warn
        ).sessions:
            raise NotFoundError(f"nothing that is known to be of {self.person} is stored")
        return shutil.make_archive(self.directory, "zip", self.directory)
