"""Record tfprof's answers, one zip file per case, for test_parity.py to compare with.

python record.py TFPROF_PYTHON OUT_FOLDER [--generated N] [--rounds N] [--seed N] [PROFILE...]
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
import zipfile
from pathlib import Path

import cases

import proflake


def write_queries(case, source, rng, rounds):
    """proflake supplies only the names that the regexes are made from."""
    with proflake.open(source) as lake:
        names = {
            view: [
                name for (name,) in lake.sql(f"SELECT name FROM tfprof_{view} WHERE depth > 0 ORDER BY 1").fetchall()
            ]
            for view in ("scope", "graph", "op", "code")
        }
        ((steps,),) = lake.sql("SELECT steps FROM runs").fetchall()
    (case / "queries.json").write_text(json.dumps(cases.queries(rng, names | {"steps": steps}, rounds), indent=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("out", type=Path)
    parser.add_argument("profiles", nargs="*", type=Path)
    for name, default in (("generated", 3), ("rounds", 2), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_intermixed_args()

    with tempfile.TemporaryDirectory() as scratch:
        for path in args.profiles:
            (case := Path(scratch, path.name)).mkdir()
            data = path.read_bytes()
            (case / "profile.pb").write_bytes(gzip.decompress(data) if path.suffix == ".gz" else data)
            write_queries(case, path, random.Random(path.name), args.rounds // 2)
        for seed in range(args.seed, args.seed + args.generated):
            (raw := Path(scratch, f"generated-{seed}", "raw")).mkdir(parents=True)
            rng = random.Random(seed)
            for name, data in cases.raw_files(rng).items():
                (raw / name).write_bytes(data)
            write_queries(raw.parent, raw, rng, args.rounds)
        subprocess.run([args.python, Path(__file__).with_name("oracle.py"), scratch], check=True, capture_output=True)

        args.out.mkdir(parents=True, exist_ok=True)
        for case in Path(scratch).iterdir():
            if not (case / "raw").exists():
                (case / "profile.pb").unlink()  # The test reads it from data/.
            with zipfile.ZipFile(args.out / f"{case.name}.zip", "w", zipfile.ZIP_LZMA) as archive:
                for file in sorted(path for path in case.rglob("*") if path.is_file()):
                    archive.write(file, file.relative_to(case))


if __name__ == "__main__":
    main()
