"""A folder of Parquet in which each run is whole or absent."""
