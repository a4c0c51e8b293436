"""From files to Arrow: finding inputs, unpacking them and decoding protobuf."""
