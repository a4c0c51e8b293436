"""From paths to plans: walk folders, tell each file's kind by its content, and group the files into runs."""
