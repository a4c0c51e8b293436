"""Works out the shapes in a TensorFlow graph, and how often each op runs, without running it.

`outputs` applies the rules for one node to the `tensor`s that it is given. Two evaluators share those rules. `dry_run`
goes through a whole graph that has no timings, and follows its branches and loops. `scope` looks up single tensors, for
a timed run that did not record all its shapes.
"""
