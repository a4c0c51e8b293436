"""TensorFlow's names of devices and their streams, such as `/device:GPU:0/stream:7`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# TensorFlow 1.14 puts the GPU's model in brackets, as in `/gpu:0 (Tesla V100)/context#0/stream#1`.
_DEVICE_AND_STREAM = re.compile(r"(.*?)(?: \(.*\))?/((?:stream[:#]|context#|memcpy|sync).*)", re.IGNORECASE)


class Place(NamedTuple):
    device: str
    stream: str | None


def places(names: Iterable[str]) -> list[Place]:
    """Split each name. A GPU that is both `/gpu:0` and `/device:GPU:0` gets the longer spelling on all its streams."""
    split = [Place(*parts.groups()) if (parts := _DEVICE_AND_STREAM.fullmatch(n)) else Place(n, None) for n in names]
    spellings = {_key(device): device for device, stream in sorted(split, key=lambda p: len(p.device)) if stream}
    return [Place(spellings[_key(device)] if stream else device, stream) for device, stream in split]


def _key(device: str) -> str:
    return device.lower().replace("device:", "")


def host_of(device: str) -> str:
    """The CPU beside a device, both in tfprof's lower case."""
    return re.sub(r"gpu:\d+", "cpu:0", device)
