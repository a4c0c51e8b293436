"""Making records as earlier releases wrote them."""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq

from lakes import put
from proflake._lake import layout

SIGNED_URL = "http://me:SECRET@host/a.json?sig=SECRET{}&se=SECRET"


def rewrite(path, new_path=None, **values):
    table = pq.read_table(path)
    path.unlink()
    rows = pa.Table.from_pylist([row | values for row in table.to_pylist()], table.schema)
    pq.write_table(rows, new_path or path, compression="none", use_dictionary=False)


def record_path(lake, run):
    return lake / layout.record_path(layout.name_key(run))


def described(lake, file, path):
    data = (lake / path).read_bytes()
    return file | {"path": path, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def store_as_release_1_1(lake, source, url):
    """Give a run the name, source and tags that release 1.1.0 made of a signed URL."""
    old_id, new_id = put(lake, source, "draft").run_id, layout.new_run_id(url)
    for path in list(lake.glob(f"*/{old_id}.parquet")):
        rewrite(path, path.with_stem(new_id), run=url, run_id=new_id)
    (record,) = pq.read_table(record_path(lake, "draft")).to_pylist()
    query = url.partition("?sig=")[2]
    rewrite(
        record_path(lake, "draft"),
        record_path(lake, url),
        run=url,
        run_id=new_id,
        capture_id=None,
        tags=[("a.json?sig", query), ("capture", url.partition("/a.json")[0]), ("team", "vision")],
        sources=[record["sources"][0] | {"path": url, "location": url}],
        files=[described(lake, file, layout.table_path(file["table_name"], new_id)) for file in record["files"]],
    )
    return new_id
