"""Captures of times without a graph: XSpace, and TensorFlow 1's timelines."""
