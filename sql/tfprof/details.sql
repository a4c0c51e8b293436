-- What tfprof's protos and text tables show beside the views' metrics, for one run.

-- One row per node. An input's shape is that of the slot in src_output_index, which tfprof always writes as 0.
CREATE MACRO _tfprof_details(chosen, o) AS TABLE
WITH inputs AS (
    SELECT
        e.node_id,
        list({'key': e.input_index, 'value': coalesce(source.output_shapes[n.src_output_index[e.source_id]], [])}
             ORDER BY e.input_index) AS entries
    FROM edges e
    JOIN nodes n ON n.run = e.run AND n.node_id = e.node_id
    LEFT JOIN nodes source ON source.run = e.run AND source.node_id = e.source_id
    WHERE e.run = chosen
    GROUP BY e.node_id
)
SELECT
    n.* EXCLUDE (input_shapes) REPLACE (list_sort(list_distinct(n.op_types)) AS op_types),
    if(n.canonical_device = '', [], [n.canonical_device]) AS devices,
    map_from_entries(coalesce(inputs.entries, [])) AS input_shapes,
    [input.key || ':' || if(input.value = [], 'unknown', array_to_string(input.value, 'x'))
     FOR input IN coalesce(inputs.entries, [])] AS input_text
FROM _tfprof_nodes(chosen, o) n
LEFT JOIN inputs ON inputs.node_id = n.node_id;

-- One row per accounted node of an op type or frame, which is its `key`.
CREATE MACRO _tfprof_members(view_name, chosen, o) AS TABLE
SELECT *, if(view_name = 'op', op, code_position::VARCHAR) AS key
FROM _tfprof_details(chosen, o)
WHERE weight > 0 AND key IS NOT NULL;

-- One row per op type or frame that has members. A signature is one combination of their input shapes.
CREATE MACRO _tfprof_groups(view_name, chosen, o) AS TABLE
WITH signatures AS (
    SELECT
        key,
        array_to_string(input_text, ',' || chr(9)) AS text,
        count(*) AS member_count,
        sum(run_count)::BIGINT AS runs,
        sum(exec_micros)::BIGINT AS micros,
        list(canonical_device) AS devices,
        flatten(list(op_types)) AS op_types
    FROM _tfprof_members(view_name, chosen, o)
    GROUP BY ALL
)
SELECT
    key,
    sum(member_count)::BIGINT AS member_count,
    sum(runs)::BIGINT AS run_count,
    list_sort(list_distinct(flatten(list(devices)))) AS devices,
    list_sort(list_distinct(flatten(list(op_types)))) AS op_types,
    list({'text': text, 'member_count': member_count, 'run_count': runs, 'micros': micros} ORDER BY runs DESC, text)
        AS signatures
FROM signatures
GROUP BY key;
