"""Finds the files that make up a TensorFlow checkpoint."""

import os
import re

from proflake._errors import InputError
from proflake._io import forms, storage
from proflake._io.source import Source

_SHARD = r"\.data-\d+-of-\d+"
NAMES = rf".*({_SHARD}|\.index)|checkpoint"
WHY_SKIPPED = "part of a checkpoint, which only --checkpoint_path reads"


def is_its_graph(source: Source) -> bool:
    return source.kind == "meta_graph" and storage.plain_name(source.path).endswith(".meta")


def sources(path: str) -> list[Source]:
    """Return the index and the shards. `path` is their common prefix, any one of them, or their folder."""
    if storage.exists(f"{path}.index"):
        prefix = path
    elif storage.exists(path) and storage.entry_at(path).is_folder:
        prefix = _latest(path)
    else:
        prefix = re.sub(rf"(\.index|\.meta|{_SHARD})$", "", path)
    if not storage.exists(f"{prefix}.index"):
        raise InputError(storage.as_text(path), f"not a V2 checkpoint: there is no {storage.as_text(prefix)}.index")
    folder, name = os.path.split(prefix)
    names = (os.path.basename(entry.path) for entry in storage.entries(folder))
    shards = [os.path.join(folder, shard) for shard in names if re.fullmatch(re.escape(name) + _SHARD, shard)]
    if not shards:
        raise InputError(storage.as_text(path), "the checkpoint has an index and no .data files")
    index = Source(f"{prefix}.index", "checkpoint_index")
    return [index, *(Source(shard, "checkpoint_data", is_raw=True) for shard in shards)]


def _latest(folder: str) -> str:
    state = os.path.join(folder, "checkpoint")
    if storage.exists(state) and (recorded := _recorded_prefix(Source(state))):
        # The state file may hold an absolute path, which is stale once the folder has been copied.
        beside = os.path.join(folder, os.path.basename(recorded))
        is_elsewhere = os.path.isabs(recorded) or storage.is_url(recorded)
        return beside if is_elsewhere else os.path.join(folder, recorded)
    if storage.exists(os.path.join(folder, "variables", "variables.index")):  # a SavedModel
        return os.path.join(folder, "variables", "variables")
    indexes = [entry.path for entry in storage.entries(folder) if entry.path.endswith(".index")]
    if len(indexes) != 1:
        held = f"{len(indexes)} checkpoints and no `checkpoint` file; name one" if indexes else "no checkpoint"
        raise InputError(storage.as_text(folder), f"the folder holds {held}")
    return indexes[0].removesuffix(".index")


def _recorded_prefix(state: Source) -> str | None:
    from google.protobuf import text_encoding

    line = re.search(r'^model_checkpoint_path:\s*"(.+)"', forms.peek(state.head()), re.MULTILINE)
    try:
        return os.fsdecode(text_encoding.CUnescape(line[1])) if line else None
    except ValueError:
        raise InputError(state.path, "damaged: the checkpoint's path has a bad escape") from None
