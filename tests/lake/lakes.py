"""Three versions of a run, and ways to see which of them a lake holds."""

import os
from datetime import timedelta
from pathlib import Path
from warnings import catch_warnings

import proflake
from builders import node, profile
from proflake._lake.records import Records
from proflake._lake.storage import open_store

SIZES = {"old": 1, "new": 2, "rival": 3}
VERSIONS = {name: profile(*(node(f"{name}{n}", micros=[5]) for n in range(size))) for name, size in SIZES.items()}
WHOLE = {(size, size, size): name for name, size in SIZES.items()}
COUNTS = """
    SELECT run, count(*) FILTER (t = 'nodes'), count(*) FILTER (t = 'execs'), count(*) FILTER (t = 'memory'),
           count(*) FILTER (t = 'runs'), count(DISTINCT run_id)
    FROM (SELECT run, run_id, 'runs' AS t FROM runs UNION ALL SELECT run, run_id, 'nodes' FROM nodes
          UNION ALL SELECT run, run_id, 'execs' FROM execs UNION ALL SELECT run, run_id, 'memory' FROM memory)
    GROUP BY run"""


def versions(counts):
    """Which version each run is. A run that is partial, mixed or doubled is none, and fails the test."""
    assert all(row[1:4] in WHOLE and row[4:] == (1, 1) for row in counts), counts
    return {row[0]: WHOLE[row[1:4]] for row in counts}


def held(lake):
    """The version of each run, as a reader sees it."""
    if not open_store(lake).stat("_proflake.json"):
        return {}
    with proflake.open(lake) as opened:
        return versions(opened.sql(COUNTS).fetchall())


def files_in(lake):
    """Listed without proflake's help."""
    if str(lake).startswith("s3://"):
        import s3fs

        found = s3fs.S3FileSystem(use_listings_cache=False).find(lake)
        prefix = lake.removeprefix("s3://") + "/"
        return {path.removeprefix(prefix) for path in found if path.startswith(prefix)}
    return {os.path.relpath(os.path.join(top, name), lake) for top, _, names in os.walk(lake) for name in names}


def leftovers(lake):
    """Files that belong neither to the lake itself nor to one of its runs, whose files must all be there."""
    records = Records(open_store(lake)).all()
    needed = {path for record in records for path in [record.path, *(file["path"] for file in record.files)]}
    present = files_in(lake)
    assert needed <= present
    return {path for path in present - needed if path != "_proflake.json" and not path.endswith("/0.parquet")}


def vacuum_everything(lake):
    for lock in Path(lake).glob("_work/*.lock"):
        os.utime(lock, (0, 0))  # one that was never taken is spared for a minute
    with catch_warnings(action="ignore"):
        return proflake.vacuum(lake, older_than=timedelta(0))


def put(lake, path, run="r", **options):
    with catch_warnings(action="ignore"):
        return proflake.ingest(lake, path, run=run, **options)[0]
