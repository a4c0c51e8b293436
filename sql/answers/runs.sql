-- Checks and messages for the macros and commands that take a run's name.

-- A list as text for a message, shortened if it is long.
CREATE MACRO _listed(items) AS
    CASE WHEN coalesce(len(items), 0) = 0 THEN 'none'
         WHEN len(items) <= 30 THEN array_to_string(items, ', ')
         ELSE format('{}, ... {} ({} in all)', array_to_string(items[:20], ', '), items[-1], len(items)) END;

-- True if the lake has the run `chosen`, or if `chosen` is NULL (all runs). Otherwise an error lists the runs.
CREATE MACRO _known_run(chosen) AS (
    WITH run_names AS (SELECT list(r.run ORDER BY r.run) AS names FROM runs r WHERE chosen IS NOT NULL)
    SELECT if(chosen IS NULL OR list_contains(names, chosen), true, error(format(
        'unknown run ''{}''{}; valid: {}',
        chosen,
        if(len(names) > 5, format(' (did you mean ''{}''?)', list_min(
            [{'distance': -jaro_winkler_similarity(name, chosen::VARCHAR), 'name': name} FOR name IN names])['name']), ''),
        _listed(names))))
    FROM run_names
);

-- A macro's argument that is one text or a list of them, as a list.
CREATE MACRO _as_list(texts) AS CASE WHEN typeof(texts) LIKE '%]' THEN texts::VARCHAR[] ELSE [texts::VARCHAR] END;

-- A macro's argument that is a percentage or NULL. Anything else is an error.
CREATE MACRO _percentage(value, argument) AS
CASE WHEN value < 0 OR NOT isfinite(value) THEN error(argument || ' must be a percentage, 0 or more') ELSE value END;
