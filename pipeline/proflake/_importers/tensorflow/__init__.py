"""What several of TensorFlow's formats share: attributes, details, names of devices and the executor's events."""
