-- The parts of a step's period.

CREATE MACRO _part_names() AS ['compute', 'communication', 'copy', 'compile', 'input', 'idle'];

-- The name of the largest part, given their times in the order of `_part_names`. In a run that misses its accelerator's
-- stream, nothing shows whether the accelerator worked while the host seemed busy or idle, so only a wait is named.
CREATE MACRO _bound_by(times, miss_accelerator_stream) AS [
    part FOR part IN [_part_names()[list_position(times, list_max(times))]]
    IF miss_accelerator_stream IS NOT true OR part IN ('input', 'compile')
][1];
