"""The importers of tfprof's own files: ProfileProto and OpLogProto."""
