from proflake._importers.format import Format

PROFILE = Format(
    "profile",
    "a ProfileProto",
    f"{__package__}.importer",
    revision=2,
    remedies={
        "no traces": "pass --op-log",
        "no accelerator stream": "record with FULL_TRACE, and check that CUPTI loads",
    },
    provides=("timings", "graph"),
    message="profile.ProfileProto",
    required=("nodes.value.name",),
    name_hint=r"^profile",
    own_name=r"profile_\d+(\.pb)?",
)


OP_LOG = Format(
    "op_log",
    "an op log",
    f"{__package__}.op_log",
    message="profile.OpLogProto",
    required=("log_entries.name",),
    name_hint=r"(tfprof|op).?log",
    rarity=4,
    may_be_bare=True,
    own_name="tfprof_log",
    role="op log",
)
