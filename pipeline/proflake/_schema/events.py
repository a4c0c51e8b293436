"""Every timed interval of a capture, unaltered."""

from proflake._schema.model import BIGINT, BOOLEAN, VARCHAR, Column, Table

EVENTS = Table(
    "events",
    "One row per timed interval, as recorded, also those of no node.",
    Column("event_id", BIGINT, "The event's key within the run.", ascending=True),
    Column("step", BIGINT, "The step that it belongs to; NULL if none."),
    Column("node_id", BIGINT, "The node that it is an execution or a kernel of; NULL if none."),
    Column("name", VARCHAR, "Its name as recorded; NULL for a ProfileProto, which keeps only the node's."),
    Column("label", VARCHAR, "The longer description that trace viewers show, if any."),
    Column("device", VARCHAR, "The device, without any stream, or the XSpace plane."),
    Column("lane", VARCHAR, "The thread or stream on that device; NULL if not recorded."),
    Column("side", VARCHAR, "`host` for time on a CPU, launches included; `device` for time on an accelerator."),
    Column("category", VARCHAR, "`op` (a framework op), `kernel`, `copy`, `transfer`, `step` or `other`."),
    Column("is_derived", BOOLEAN, "Whether it repeats time that other events hold. Leave those out of sums."),
    Column("start_picos", BIGINT, "Its start, in picoseconds from `runs.origin_nanos`; may be negative.", True),
    Column("duration_picos", BIGINT, "Its length, in picoseconds."),
)

TABLES = (EVENTS,)
