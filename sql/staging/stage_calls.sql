-- The calls of each stage of an input pipeline, from tf.data's iterators and from Grain.

-- A stage's `path` leads from the pipeline's output to it, as in `Iterator::Root::Prefetch::Map`. tf.data numbers the
-- iterators that a stage makes, as in `FlatMap[7]::Range`. Only a Zip's numbers tell different stages apart.
CREATE VIEW _stage_calls AS
WITH stage_nodes AS (
    SELECT
        run, node_id,
        name.regexp_replace('(Zip|Concatenate)\[(\d+)\]::', '\1::\2.', 'g').regexp_replace('\[\d+\]', '', 'g') AS path
    FROM nodes
    WHERE true_op = 'Dataset'
), stage_events AS (
    FROM _events JOIN stage_nodes USING (run, node_id) WHERE category = 'op'
), stated_names AS (
    SELECT run, event_id, coalesce(
        -- Grain does not record the stages that a pool's worker reads by index, but names the last of them.
        any_value(str_value) FILTER (name = '_ipl_dataset_name') || ' and the stages before it',
        any_value(str_value) FILTER (name = '_ipl_stage_name'),
        -- tf.data names a stage `MapDataset:3` unless the user did, and two that it merged `fused(decode,BatchDataset:5)`.
        nullif(array_to_string([
            part FOR part IN regexp_extract_all(any_value(str_value), '[^(),]+\(?') IF NOT regexp_matches(part, '[:/(]')
        ], '+'), '')
    ) AS stated_name
    FROM xspace_stats
    SEMI JOIN stage_events USING (run, event_id)
    WHERE name IN ('name', '_ipl_stage_name', '_ipl_dataset_name')
    GROUP BY run, event_id
)
SELECT
    run, path, start_picos, end_picos, picos, occurrences,
    regexp_extract(path, '([^:.]*)$', 1) AS kind,
    -- The root repeats the name of the stage below it.
    coalesce(if(kind = 'Root', NULL, stated_name), kind) AS stage
FROM stage_events
LEFT JOIN stated_names USING (run, event_id);
