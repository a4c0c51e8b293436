from proflake._importers.format import Format

OP_LOG = Format(
    "op_log",
    "an op log",
    f"{__package__}.importer",
    message="profile.OpLogProto",
    required=("log_entries.name",),
    name_hint=r"(tfprof|op).?log",
    rarity=4,
    may_be_bare=True,
    own_name="tfprof_log",
    role="op log",
)
