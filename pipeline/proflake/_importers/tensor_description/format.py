from proflake._importers.format import Format

TENSOR_DESCRIPTION = Format(
    "tensor_description",
    "a TensorDescription",
    f"{__package__}.importer",
    message="run.TensorDescription",
    required=("dtype shape", "dtype allocation_description"),
    name_hint=r"tensor.?desc",
    rarity=8,
)
