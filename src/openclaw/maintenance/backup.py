"""Backups of a state directory: one tar file, whose last member lists a digest of every other."""

import gzip
import io
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from hashlib import sha256
from typing import IO, Any

import msgspec
from msgspec import Struct

from openclaw import clock, files, limits
from openclaw.config.document import Document
from openclaw.config.loading import Config, standard_location
from openclaw.config.paths import Location
from openclaw.config.rewriting import rewrite, with_store
from openclaw.engine import origin
from openclaw.errors import CorruptStoreError, InvalidInputError, StoreError
from openclaw.maintenance import copying
from openclaw.maintenance.backup_contents import CONFIG_NAME, Contents
from openclaw.maintenance.stable_copy import stable_copy
from openclaw.store.chunks import zstd
from openclaw.store.locating import stores_on_server
from openclaw.store.opening import ensure_store, locked, open_at
from openclaw.store.packs.checking import PackChecker
from openclaw.store.packs.storage import looks_like_pack

_VERSION = 1
_MANIFEST = "manifest.json"
_PREFIX = "state/"
_GZIP_MAGIC = b"\x1f\x8b"
_DAMAGE = (tarfile.TarError, zstd.ZstdError, zlib.error, gzip.BadGzipFile, EOFError, ValueError)

Advance = Callable[[int], None]  # called with the number of bytes done since the last call
_Target = Callable[[str], str | None]  # gives the path to extract a file to, if it is wanted


class Manifest(Struct, rename="camel"):
    version: int
    created_at: str
    files: dict[str, str]  # SHA-256 by name
    store: str | None = None  # `session.store`, relative to the restored directory
    skipped: list[str] = []
    damaged: list[str] = []  # the databases and packs that were damaged before they were copied

    def damage(self) -> str | None:
        names = ", ".join(self.damaged)
        return f"{names} was already damaged when it was backed up" if names else None


def _no_progress(_: int) -> None:
    pass


class _HashingReader:
    def __init__(self, file: IO[bytes], name: str, advance: Advance) -> None:
        self._file, self._advance = file, advance
        self._checker = PackChecker() if looks_like_pack(name) else None
        self.digest = sha256()

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(size)
        self.digest.update(data)
        if self._checker:
            self._checker.feed(data)
        self._advance(len(data))
        return data

    def is_damaged(self) -> bool:
        """Whether what was read is a damaged pack."""
        return bool(self._checker and not self._checker.is_sound())


def default_name(now: int) -> str:
    return f"{clock.file_stamp(now)}-openclaw-backup.tar.zst"


def create(
    config: Config, document: Document | None, path: str, advance: Advance = _no_progress
) -> Manifest:
    state = config.paths.state
    if not os.path.isdir(state):
        raise InvalidInputError(f"there is no state directory at {state}")
    if os.path.lexists(path):
        raise InvalidInputError(f"{path} exists; give --output another name")
    if files.is_within(path, state):
        raise InvalidInputError(
            f"{path} is inside the state directory; give --output another place"
        )
    with _copies_in_files(config, os.path.dirname(path)) as copies:
        return _write(Contents(config, document, copies), path, advance)


@contextmanager
def _copies_in_files(config: Config, directory: str) -> Iterator[dict[Location, Location]]:
    """Copy each store that is in PostgreSQL into a temporary one, as of a single moment."""
    stores = stores_on_server(config.paths.state, config.location(config.settings.default_agent))
    with files.scratch_directory(directory) if stores else nullcontext("") as scratch:
        copies = {each: standard_location(scratch, each.agent_id) for each in stores}
        for location, copy in copies.items():
            ensure_store(copy)
            with locked(location), open_at(location) as source, open_at(copy) as target:
                with source.snapshot():
                    copying.copy(source, target, _no_progress)
        yield copies


def _write(contents: Contents, path: str, advance: Advance) -> Manifest:
    manifest = Manifest(_VERSION, clock.to_iso(clock.now_ms()), {}, contents.store)
    damaged: list[str] = []
    with files.publish(path) as file, _compressing(file, path) as stream:
        with tarfile.open(fileobj=stream, mode="w", copybufsize=limits.MIB) as archive:  # type: ignore[call-overload]
            if data := contents.flat_config:
                manifest.files[CONFIG_NAME] = _add_bytes(archive, _PREFIX + CONFIG_NAME, data)
            for name, source in contents.files():
                with stable_copy(source, os.path.dirname(path)) as copy:
                    if copy is None:
                        continue
                    member = _member(_PREFIX + name, copy.size, copy.status.st_mtime)
                    member.mode |= copy.status.st_mode & 0o100
                    reader = _HashingReader(copy.file, name, advance)
                    archive.addfile(member, reader)
                    manifest.files[_manifest_name(name)] = reader.digest.hexdigest()
                    if reader.is_damaged() or (source in contents.databases and copy.is_corrupt()):
                        manifest.damaged.append(_manifest_name(name))
                        damaged.append(source)
                archive.members.clear()
            manifest.skipped = list(map(_manifest_name, contents.skipped))
            _add_bytes(archive, _MANIFEST, msgspec.json.encode(manifest))
    if damaged:
        raise CorruptStoreError(
            f"wrote {path}, but {', '.join(damaged)} is corrupt, and so is its copy: "
            "keep your older backups, and run `openclaw doctor`"
        )
    return manifest


def _manifest_name(name: str) -> str:
    """A file name need not be UTF-8, but the manifest must."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _compressing(file: IO[bytes], path: str) -> Any:
    if path.endswith((".gz", ".tgz")):
        return gzip.GzipFile(fileobj=file, mode="wb", compresslevel=1)
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {parameter.compression_level: 1, parameter.checksum_flag: 1}
    return zstd.open(file, "wb", options=options)


def _member(name: str, size: int, modified: float) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mtime, member.mode = size, int(modified), 0o600
    return member


def _add_bytes(archive: tarfile.TarFile, name: str, data: bytes) -> str:
    archive.addfile(_member(name, len(data), clock.now_ms() / 1000), io.BytesIO(data))
    return sha256(data).hexdigest()


def verify(path: str, advance: Advance = _no_progress) -> Manifest:
    """Read every byte, and raise unless the backup and the stores in it are sound."""
    manifest = _compare(path, lambda _: None, advance)
    if problem := manifest.damage():
        raise CorruptStoreError(f"{path} can be restored, but {problem}")
    return manifest


def _compare(path: str, extract_to: _Target, advance: Advance) -> Manifest:
    """Compare each file with the manifest."""
    try:
        manifest, digests = _read(path, extract_to, advance)
    except _DAMAGE as error:
        raise StoreError(f"{path} is damaged, or is not an openclaw backup ({error})") from None
    if manifest.version > _VERSION:
        raise StoreError(f"{path} was written by a newer openclaw: upgrade openclaw")
    if differing := sorted({name for name, _ in digests.items() ^ manifest.files.items()}):
        raise StoreError(f"{path} is damaged: {differing[0]} does not match its manifest")
    return manifest


def _read(path: str, extract_to: _Target, advance: Advance) -> tuple[Manifest, dict[str, str]]:
    manifest, digests, position = None, {}, 0
    damaged: list[str] = []

    def report(_: int) -> None:
        """Report progress in compressed bytes, the only total that is known beforehand."""
        nonlocal position
        before, position = position, file.tell()
        advance(position - before)

    with open(path, "rb") as file:
        stream: Any = (gzip.open if file.peek(2)[:2] == _GZIP_MAGIC else zstd.open)(file)
        with stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            while member := archive.next():
                content = archive.extractfile(member) if member.isreg() else None
                name = member.name.removeprefix(_PREFIX)
                if content and member.name == _MANIFEST:
                    manifest = msgspec.json.decode(content.read(), type=Manifest)
                elif content and name != member.name and _is_plain(name):
                    reader = _HashingReader(content, name, report)
                    digests[_manifest_name(name)] = _consume(reader, member, extract_to(name))
                    damaged += [_manifest_name(name)] if reader.is_damaged() else []
                else:
                    raise ValueError(f"it holds {member.name!r}")
                archive.members.clear()  # type: ignore[attr-defined]
            while stream.read(limits.MIB):  # Reading to the end verifies the checksum.
                pass
    if manifest is None or not _is_plain(manifest.store or "x"):
        raise ValueError("it has no sound manifest")
    manifest.damaged = sorted({*manifest.damaged, *damaged})
    return manifest, digests


def _is_plain(name: str) -> bool:
    return not {"", ".", ".."} & set(name.split("/"))


def _consume(reader: _HashingReader, member: tarfile.TarInfo, target: str | None) -> str:
    if target:
        files.make_directory(os.path.dirname(target))
    with files.create(target) if target else open(os.devnull, "wb") as file:
        shutil.copyfileobj(reader, file, limits.MIB)
    if target:
        os.chmod(target, 0o600 | member.mode & 0o100)
        os.utime(target, (member.mtime, member.mtime))
    return reader.digest.hexdigest()


def restore(path: str, target: str, advance: Advance = _no_progress) -> Manifest:
    """Make a new state directory, which appears only once all of it has been verified."""
    with files.staged_directory(target) as staged:
        manifest = _compare(path, lambda name: f"{staged}/{name}", advance)
        origin.mark_as_restored(staged)
        if manifest.store:
            # The restored config must not point to the stores of the original.
            document = Document(f"{staged}/{CONFIG_NAME}")
            rewrite(document, lambda data: with_store(data, f"{target}/{manifest.store}"))
    return manifest


@contextmanager
def extracted_stores(
    path: str, config: Config, advance: Advance = _no_progress
) -> Iterator[Callable[[str], Location]]:
    """Unpack the databases and packs for a while. Give a function from an agent to its store."""
    with files.scratch_directory(config.paths.scratch) as scratch:

        def target(name: str) -> str | None:
            is_wanted = name.endswith(".sqlite") or looks_like_pack(name)
            return f"{scratch}/{name}" if is_wanted else None

        store = _compare(path, target, advance).store
        template = f"{scratch}/{store}" if store else standard_location(scratch, "{agentId}").index
        yield partial(config.location_at, template)
