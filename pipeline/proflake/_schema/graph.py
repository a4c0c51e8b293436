"""The graph's structure, and what flows through it."""

from proflake._schema.model import BIGINT, BOOLEAN, DOUBLE, NODE_ID, SHAPE, STEP, VARCHAR, Column, List, Table

EDGES = Table(
    "edges",
    "One row per input of a node.",
    Column("node_id", BIGINT, "The consumer."),
    Column("input_index", BIGINT, "The input's place among the consumer's inputs, from 0."),
    Column("source_id", BIGINT, "The node that produces it; NULL if the graph names one that it does not have."),
    Column("source_slot", BIGINT, "The producer's output slot; NULL for a control input and for a ProfileProto."),
    Column("is_control", BOOLEAN, "Whether it only orders the two nodes; NULL for a ProfileProto."),
)

ATTR_VALUE = (
    Column("kind", VARCHAR, "The field of AttrValue that is set: `s`, `i`, `tensor`, `list`, `func` and so on."),
    Column("s", VARCHAR, "A string, or the name of a function or placeholder. Bytes that are not UTF-8 are escaped."),
    Column("i", BIGINT, "An integer."),
    Column("f", DOUBLE, "A float."),
    Column("b", BOOLEAN, "A boolean."),
    Column("type", VARCHAR, "A data type, or a tensor's, such as `DT_FLOAT`."),
    Column("shape", SHAPE, "A shape, or a tensor's: `[]` for a scalar, NULL for an unknown rank."),
    Column("tensor_bytes", BIGINT, "The size of a tensor's values as stored, in bytes."),
    Column("list_s", List(VARCHAR), "A list of strings, or of functions' names."),
    Column("list_i", List(BIGINT), "A list of integers."),
    Column("list_f", List(DOUBLE), "A list of floats."),
    Column("list_b", List(BOOLEAN), "A list of booleans."),
    Column("list_type", List(VARCHAR), "A list of data types."),
    Column("list_shape", List(SHAPE), "A list of shapes."),
    Column("json", VARCHAR, "The value as JSON where the other columns lose something; no tensor content over 1 KiB."),
)

ATTRS = Table(
    "attrs",
    "One row per attribute of a node.",
    NODE_ID,
    Column("name", VARCHAR, "The attribute's name."),
    *ATTR_VALUE,
)

ALLOCATIONS = Table(
    "allocations",
    "One row per allocation or release of memory.",
    NODE_ID,
    STEP,
    Column("alloc_micros", BIGINT, "When it happened, in microseconds on the capture's clock."),
    Column("alloc_bytes", BIGINT, "Bytes allocated; negative for a release."),
)

TABLES = (EDGES, ATTRS, ALLOCATIONS)
