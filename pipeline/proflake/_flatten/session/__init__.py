"""GraphDefs and RunMetadata, and the files that hold them or can be read as them."""
