"""Write data/nights: made-up profiles of eight nights of one job, whose MatMul takes 30% longer from the fifth on."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests/support"))

from builders import node, profile, save  # noqa: E402

for night in range(1, 9):
    micros = [(1300 if night >= 5 else 1000) + (night + step) % 3 for step in range(10)]
    nodes = node("dense/MatMul", "MatMul", micros=micros), node("dense/Relu", "Relu", micros=[200 + night] * 10)
    save(ROOT / f"data/nights/model=mlp/night={night}/profile_10", profile(*nodes))
