"""Archives are not read. This tells one that holds a capture from one that may not, such as a saved model."""

import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from proflake._errors import InputError
from proflake._importers.registry import KINDS
from proflake._io import storage
from proflake._io.source import ForeignFileError, Source

_SIGNATURES = {"zip": rb"PK\x03\x04", "tar": rb".{257}ustar", "7z": rb"7z\xbc\xaf", "rar": rb"Rar!\x1a"}
_ENDING = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tzst|7z|rar)$")


class PackedCaptureError(InputError):
    """The file is an archive, and its name or a member's is one that a profiler gives."""


def refuse_archive(source: Source, head: bytes) -> None:
    """Raise an InputError if the file is an archive. Its type says how likely a capture is inside."""
    form = next((form for form, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
    if not form:
        return
    name, has_ending = _ENDING.subn("", storage.plain_name(source.path))
    # The names of a run's parts, such as `graph.pb` and `run_metadata.json`, are common in checkpoints too.
    own_names = [kind.own_name for kind in KINDS.values() if kind.own_name and not kind.role]
    for member in (name, *_members(source, head, form)):
        if any(re.fullmatch(own_name, storage.plain_name(member)) for own_name in own_names):
            what = f"a {form} archive of {storage.as_text(posixpath.basename(member))}"
            raise PackedCaptureError(source.path, f"{what}; unpack it first, then remove it or --exclude it")
    # Many formats, such as `.keras`, `.pt` and `.npz`, are archives under another name.
    raise (InputError if has_ending else ForeignFileError)(source.path, f"a {form} archive; unpack it first")


def _members(source: Source, head: bytes, form: str) -> Iterator[str]:
    """Yield the names that cost little to find: those in a zip's directory, or in the start of a tar."""
    import tarfile
    import zipfile

    with suppress(tarfile.TarError, zipfile.BadZipFile, NotImplementedError, ValueError):
        if form == "tar":
            with tarfile.open(fileobj=io.BytesIO(head), mode="r:") as archive:
                yield from (member.name for member in archive if member.isfile())
        elif form == "zip" and not source.is_pipe:
            with source.stored() as stored:
                yield from zipfile.ZipFile(stored).namelist()
