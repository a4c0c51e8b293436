"""What a model's file offers to compute: its signatures, or else what its functions or its graph suggest."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from proflake._importers.graph_def.model import Model, trainable_variables
from proflake._importers.inference.assumptions import Input
from proflake._importers.inference.library import Library, by_name, data_inputs
from proflake._importers.inference.outputs import RESOURCE, listed_shapes
from proflake._importers.inference.tensor import Shape, shape_of
from proflake._importers.tensorflow.attrs import attr
from proflake._io import protos

_DEFAULT_NAMES = ("serving_default", "default", "serve", "predict", "__call__")
_SAVES_OR_INITIALISES = re.compile(
    r"Save(V2|Slices)?|Restore(V2|Slice)?|MergeV2Checkpoints|InitializeTable.*|LookupTableImport.*"
    r"|MakeIterator|__inference__traced_(save|restore)_\d+"
)


class Signature(NamedTuple):
    name: str | None
    """None for a graph that does not say what its outputs are."""
    graph_def: Any
    """The graph whose functions it calls."""
    nodes: dict[str, Any]
    inputs: list[Input]
    outputs: list[str]
    trainable: set[str]
    """The nodes that hold trainable variables; empty if the file does not say."""
    is_in_main_graph: bool


def signatures_of(model: Model) -> list[Signature]:
    """Return the model's signatures, the default one first. There is always one."""
    found: dict[str | None, Signature] = {}
    # A model for training may come before the one for serving, and have signatures of the same names.
    for meta in sorted(model.meta_graphs, key=lambda meta: not set(meta.meta_info_def.tags) <= {"serve"}):
        declared = list(_declared(meta, model)) or list(_saved_functions(meta))
        tags = ",".join(meta.meta_info_def.tags)
        declared.sort(key=lambda one: ((*_DEFAULT_NAMES, one.name).index(one.name), one.name))
        for signature in declared:
            name = f"{tags}/{signature.name}" if signature.name in found else signature.name
            found.setdefault(name, signature._replace(name=name))
    return list(found.values()) or [_of_bare_graph(model)]


def _declared(meta: Any, model: Model) -> Iterator[Signature]:
    """Names like `__saved_model_init_op` mark ops for TensorFlow's loader, and are no signatures."""
    nodes, trainable = by_name(meta.graph_def.node), _bound_trainable(meta) or set(trainable_variables(meta))
    is_main = meta.graph_def is model.graph_def or meta.graph_def.node == model.graph_def.node
    for name, signature in meta.signature_def.items():
        inputs = [one for key in sorted(signature.inputs) for one in _tensors(key, signature.inputs[key])]
        outputs = [one.tensor for key in sorted(signature.outputs) for one in _tensors(key, signature.outputs[key])]
        if outputs and not name.startswith("__saved_model_"):
            yield Signature(name, meta.graph_def, nodes, inputs, outputs, trainable, is_main)


def _tensors(key: str, info: Any) -> Iterator[Input]:
    """A sparse or ragged tensor is made of several."""
    if info.name:
        shape = shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
        yield Input(key, info.name if ":" in info.name else f"{info.name}:0", shape)
    for _, tensor in info.coo_sparse.ListFields():
        yield Input(tensor.removesuffix(":0"), tensor, None)
    for place, component in enumerate(info.composite_tensor.components):
        yield from _tensors(f"{key}.{place}", component)


def _captured_variables(meta: Any, function_name: str) -> list[Any]:
    """Return the SavedVariable for each tensor that a function captures, which are its last arguments."""
    objects, functions = meta.object_graph_def.nodes, meta.object_graph_def.concrete_functions
    captured = functions[function_name].bound_inputs if function_name in functions else []
    return [objects[place].variable for place in captured if 0 <= place < len(objects)]


def _bound_trainable(meta: Any) -> set[str]:
    """Find trainable variables by what the signatures' functions capture, as the names of variables may repeat."""
    return {
        tensor.partition(":")[0]
        for node in meta.graph_def.node
        if "f" in node.attr
        for tensor, variable in zip(
            reversed(data_inputs(node)),
            reversed(_captured_variables(meta, node.attr["f"].func.name)),
            strict=False,
        )
        if variable.trainable
    }


def _saved_functions(meta: Any) -> Iterator[Signature]:
    """A SavedModel without signatures, as is common on TF Hub, is used through the functions of its root object."""
    saved = meta.object_graph_def
    functions = Library(meta.graph_def).functions
    for child in saved.nodes[0].children if saved.nodes else ():
        if not 0 <= child.node_id < len(saved.nodes):
            continue
        traces = [name for name in saved.nodes[child.node_id].function.concrete_functions if name in functions]
        # Keras saves a function once for training and once for inference.
        traces.sort(key=lambda name: _has_true_flag(saved.concrete_functions[name].canonicalized_input_signature))
        if traces and (child.local_name == "__call__" or not child.local_name.startswith(("_", "call_and_return"))):
            yield _of_function(child.local_name, functions[traces[0]], meta)


def _has_true_flag(value: Any) -> bool:
    parts = (*value.list_value.values, *value.tuple_value.values, *value.dict_value.fields.values())
    return bool(value.bool_value) or any(map(_has_true_flag, parts))


def _of_function(name: str, function: Any, meta: Any) -> Signature:
    """Make up the graph that a signature would have: a node for each argument, and one that calls the function."""
    graph, arguments = protos.message("graph.GraphDef")(), function.signature.input_arg
    variables = _captured_variables(meta, function.signature.name)[-len(arguments) :]
    argument_names = {argument.name for argument in arguments}
    shapes = listed_shapes(function, "_input_shapes")
    inputs, trainable, handles = [], set(), defaultdict(list)
    # A variable takes the name of its node in the main graph, under which reports then show its parameters.
    for node in meta.graph_def.node:
        if node.op == "VarHandleOp" and "shape" in node.attr and node.name not in argument_names:
            handles[_likeness(node.name, node.attr["shape"].shape)].append(node.name)
    for place, argument in enumerate(arguments):
        node = graph.node.add(name=argument.name, op="Placeholder")
        node.attr["dtype"].type = argument.type
        captured = place - (len(arguments) - len(variables))
        if captured < 0:
            inputs.append(Input(argument.name, f"{argument.name}:0", shapes[place] if place < len(shapes) else None))
        elif argument.type == RESOURCE and variables[captured].dtype:
            node.op, node.attr["dtype"].type = "VarHandleOp", variables[captured].dtype
            node.attr["shape"].shape.CopyFrom(variables[captured].shape)
            if namesakes := handles[_likeness(variables[captured].name, variables[captured].shape)]:
                node.name = namesakes.pop()
            trainable |= {node.name} if variables[captured].trainable else set()
    call = graph.node.add(name=f"{name}/call", op="PartitionedCall", input=[node.name for node in graph.node])
    call.attr["f"].func.name = function.signature.name
    outputs = [f"{call.name}:{slot}" for slot in range(len(function.signature.output_arg))]
    return Signature(name, meta.graph_def, by_name(graph.node), inputs, outputs or [f"^{call.name}"], trainable, False)


def _likeness(name: str, shape: Any) -> tuple[str, Shape]:
    """Variables of one name, such as `Variable`, have nodes that TensorFlow numbers: `Variable_1`."""
    return re.sub(r"_\d+$", "", name), shape_of(shape)


def _of_bare_graph(model: Model) -> Signature:
    """The outputs are the nodes that nothing reads, except those that only initialise or save."""
    nodes, consumers = by_name(model.graph_def.node), defaultdict(list)
    library = Library(model.graph_def)
    for name, node in nodes.items():
        for tensor in node.input:
            consumers[tensor.lstrip("^").partition(":")[0]].append(name)
    ends = [name for name in nodes if name not in consumers]
    chores = [name for name, node in nodes.items() if _is_chore(node)]
    left_out = set(chores)
    for name in chores:
        chores += (following := set(consumers.get(name, ())) - left_out)
        left_out |= following
    # The graph of a traced function ends in one Identity per result.
    is_traced = any("_user_specified_name" in node.attr for node in nodes.values() if node.op == "Placeholder")
    results = [name for name in ends if is_traced and re.fullmatch(r"Identity(_\d+)?", name)]
    # The main graph of TensorFlow 2's SavedModel computes nothing but its signatures.
    is_empty = any(meta.object_graph_def.nodes for meta in model.meta_graphs)
    outputs = []
    for name in results or [name for name in ends if name not in left_out and not is_empty]:
        counts = (len(one.signature.output_arg) for one in library.called_by(nodes[name]).values())
        outputs += [f"^{name}", *(f"{name}:{slot}" for slot in range(max(counts, default=0)))]
    inputs = [
        Input(name, f"{name}:0", None)
        for name, node in reversed(nodes.items())
        if node.op in ("Placeholder", "PlaceholderV2", "_Arg") and name in consumers
        if attr(node, "dtype").type != RESOURCE
    ]
    return Signature(None, model.graph_def, nodes, inputs, outputs, set(model.trainable), True)


def _is_chore(node: Any) -> bool:
    """Whether a node initialises or saves. The op that initialises the variable `w` is named `w/Assign`."""
    if node.op in ("Assign", "AssignVariableOp"):
        return bool(node.input) and bool(node.name == f"{node.input[0].partition(':')[0]}/Assign")
    return bool(_SAVES_OR_INITIALISES.fullmatch(node.attr["f"].func.name if "f" in node.attr else node.op))
