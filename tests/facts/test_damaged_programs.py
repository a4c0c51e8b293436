"""A small run of tools/fuzz_programs.py."""

import pytest

import fuzz_programs


@pytest.mark.slow
def test_damaged_programs_never_cost_the_run_or_break_a_view(tmp_path):
    read, left_out = fuzz_programs.run(3, 0, tmp_path)
    assert min(read, left_out) > 30
