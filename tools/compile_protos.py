"""Compile each .proto file to the descriptor that the package loads: `make protos`."""

import sys
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parent.parent / "pipeline/proflake/_read/protos"


def compile_into(folder: Path) -> None:
    for proto in sorted(PROTOS.glob("*.proto")):
        if protoc.main(["protoc", f"-I{PROTOS}", f"--descriptor_set_out={folder / proto.stem}.binpb", proto.name]):
            sys.exit(f"{proto.name} does not compile")


if __name__ == "__main__":
    compile_into(PROTOS)
