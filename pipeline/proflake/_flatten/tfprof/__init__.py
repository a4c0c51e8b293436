"""tfprof's own files: the ProfileProto, and an op log alone."""
