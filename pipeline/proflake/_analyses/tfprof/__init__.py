"""tfprof's reports: takes its options, and writes its protos, tables, timelines and pprof files."""
