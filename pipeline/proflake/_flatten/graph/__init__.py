"""What every kind of run does with its nodes: attributes, stacks, op logs, checkpoints and tfprof's trees."""
