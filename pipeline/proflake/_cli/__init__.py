"""The commands: thin calls into the library. Nothing heavy is imported until one runs."""
