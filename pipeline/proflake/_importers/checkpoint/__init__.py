"""Checkpoints of TensorFlow, which give variables their values."""
