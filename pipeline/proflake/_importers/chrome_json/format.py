"""Many programs write Chrome's JSON. Each dialect is a format, and the first that recognises a file reads it."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from proflake._errors import InputError
from proflake._importers.format import Format
from proflake._importers.xspace.format import XSPACE
from proflake._io import forms, storage
from proflake._io.source import HEAD_BYTES, Source

_CHROME_JSON = r'"traceEvents"\s*:\s*\[|\A\s*\[\s*\{(?=.*"ph"\s*:)'
_TENSORFLOW_1 = r'"Allocators"|"/[^"]*(?i:[cgt]pu)[^"]* (Compute|Tensors)"|"Op \w+ threads: '
_XSPACE = r'"highres-ticks"|"name"\s*:\s*"([^"/]* )?/(host:CPU|device:(GPU|TPU|CUSTOM))'
# The list of a large job's process groups may fill all that is looked at, so these keys are enough.
_PYTORCH_HEADER = r'"(deviceProperties|distributedInfo|computeProperties)"\s*:\s*[\[{]'
_PYTORCH = (
    r'"cat"\s*:\s*"(cpu_op|python_function|user_annotation|cuda_runtime|gpu_memcpy|ac2g)"|"name"\s*:\s*"aten::'
    r'|"pid"\s*:\s*"CPU functions"|"PyTorch Profiler"|"External id"|"baseTimeNanoseconds"'
)


def _has(*alternatives: tuple[str, ...]) -> Callable[[bytes], bool]:
    """Recognise JSON in whose start all the patterns of any one alternative are found."""

    def recognise(head: bytes) -> bool:
        text = forms.peek(head) if forms.form_of(head) == "json" else ""
        return any(all(re.search(pattern, text, re.DOTALL) for pattern in each) for each in alternatives)

    return recognise


def _capture_tag(source: Source) -> dict[str, str]:
    """The hosts or ranks of one job each write a file, and all of them into one folder."""
    return {} if source.is_pipe else {"capture": storage.short_name(os.path.dirname(source.address))}


def _host_tags(source: Source) -> dict[str, str]:
    return _capture_tag(source) | {"host": re.sub(r"(?i)\.trace$", "", storage.stem(source.path))}


def _rank_tags(source: Source) -> dict[str, str]:
    text = ""
    with suppress(InputError):  # the importer will say what is wrong with the file
        text = forms.peek(source.head())
        # A capture that was triggered from outside the job has its rank at the end. It is written unpacked.
        if '"distributedInfo"' not in text and source.path.endswith(".json") and not source.is_pipe:
            with source.skimmed() as stream:
                stream.seek(max(source.stored_bytes() - HEAD_BYTES, 0))
                text = stream.read(HEAD_BYTES).decode(errors="replace")
    stated = text.partition('"distributedInfo"')[2]
    tags = {key: found[1] for key in ("rank", "world_size") if (found := re.search(rf'"{key}"\s*:\s*(\d+)', stated))}
    return tags | _capture_tag(source) | {"host": f"rank-{tags['rank']}"} if "rank" in tags else {}


DIALECTS = (
    Format(
        "timeline",
        "a timeline",
        f"{__package__}.timeline",
        revision=2,
        provides=("timings",),
        recognise=_has((_TENSORFLOW_1, _CHROME_JSON), (r'"cat"\s*:\s*"Op"', r'"op"\s*:', _CHROME_JSON)),
    ),
    Format(
        "xspace_json",
        "a trace.json",
        f"{__package__}.as_xspace",
        revision=XSPACE.revision,
        tables_for_flops=XSPACE.tables_for_flops,
        provides=("timings",),
        recognise=_has((_XSPACE, _CHROME_JSON)),
        repeated_by=r"perfetto_trace\.json",
        tags=_host_tags,
    ),
    Format(
        "pytorch",
        "a PyTorch trace",
        f"{__package__}.pytorch.importer",
        revision=2,
        provides=("timings",),
        recognise=_has((_PYTORCH_HEADER,), (_PYTORCH, _CHROME_JSON)),
        tables_for_flops=("events", "aten_calls"),
        own_name=r".*\.pt\.trace\.json",
        tags=_rank_tags,
    ),
    Format(
        "chrome_trace",
        "a Chrome trace",
        f"{__package__}.generic",
        provides=("timings",),
        recognise=_has((_CHROME_JSON,)),
        why_unwanted=lambda source: "a Chrome trace, and not one of TensorFlow, JAX or PyTorch",
    ),
)
