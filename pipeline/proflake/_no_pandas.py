"""pyarrow and DuckDB import pandas, if they can, just to see whether a value is one of its own."""

import sys


class _Refusal:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("proflake's own processes do not load pandas", name=name)


def keep_pandas_out() -> None:
    """Only for a process that proflake owns."""
    sys.meta_path.insert(0, _Refusal())
