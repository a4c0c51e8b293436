"""Inputs to lake: the driver that sequences reading, flattening and committing."""
