"""The nodes of a run and tfprof's trees over them, which every importer emits in the same way."""
