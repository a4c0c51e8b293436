-- How the parts of a step changed, which explains a slowdown that no op type does.

-- One row, with each part's median over the steady steps of either side. A step's figure is the mean over its devices.
CREATE MACRO _diff_breakdown(base, new) AS TABLE
WITH step_parts AS (
    SELECT side, part, position, avg(picos) / 1e6 AS micros
    FROM (SELECT side, unnest(members) AS run FROM _diff_sides(base, new))
    JOIN (FROM _step_part_rows WHERE _may_match(run, base || new)) USING (run)
    SEMI JOIN (FROM _step_times WHERE is_steady AND _may_match(run, base || new)) USING (run, step)
    GROUP BY side, run, step, part, position
), part_medians AS (
    SELECT
        part, position,
        median(micros) FILTER (side = 'base') AS base_micros, median(micros) FILTER (side = 'new') AS new_micros
    FROM step_parts
    GROUP BY part, position
)
SELECT list({'part': part, 'base_micros': base_micros, 'new_micros': new_micros} ORDER BY position) AS breakdown
FROM part_medians
WHERE base_micros + new_micros > 0;
