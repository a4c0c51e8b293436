"""What several of TensorFlow's formats share: attributes, names of devices, stack traces and the executor's events."""
