SELECT kind, len(steps) AS steps, tags, lacks, [source.path FOR source IN sources] AS paths
FROM runs
WHERE run = $run;
