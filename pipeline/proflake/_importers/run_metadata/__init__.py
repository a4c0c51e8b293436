"""The importers of RunMetadata, and of the StepStats and TensorDescription that it is made of."""
