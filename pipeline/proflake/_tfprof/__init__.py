"""tfprof's reports: its options in, its protos, tables, timelines and pprof files out."""
