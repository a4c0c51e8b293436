"""A new format takes one module and one entry in the registry, and nothing else."""

import proflake
from proflake._importers import registry
from toy_format import TOY

CAPTURE = """TOY
1,dense/product,MatMul,100,30
1,dense/gate,Relu,140,10
2,dense/product,MatMul,200,50
2,dense/gate,Relu,250,20
"""


def test_a_toy_format_gets_steps_op_stats_and_the_page(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.KINDS, TOY.kind, TOY)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/capture").write_text(CAPTURE)
    (tmp_path / "logs/capture.toy-index").write_text(CAPTURE)
    outcomes = proflake.ingest(tmp_path / "lake", tmp_path / "logs")
    assert [(outcome.status, outcome.message) for outcome in outcomes] == [
        ("added", None),
        ("skipped", "an index of a toy capture"),
    ]
    with proflake.open(tmp_path / "lake") as lake:
        runs = lake.sql("SELECT kind, tags['maker'], 'no graph' IN lacks FROM runs").fetchall()
        steps = lake.sql("SELECT step, wall_micros, busy_micros FROM steps ORDER BY step").fetchall()
        ops = lake.sql("SELECT op, sum(total_micros) FROM op_stats GROUP BY op ORDER BY op").fetchall()
        page = lake.report()
    assert runs == [("toy", "toy", True)]
    assert steps == [(1, 50, 40), (2, 70, 70)]
    assert ops == [("MatMul", 80), ("Relu", 30)]
    assert "MatMul" in page and "dense/gate" in page
