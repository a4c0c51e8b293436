-- The stages of the input pipeline.
SELECT stage, kind, calls, self_micros, wait_micros, is_bottleneck, count(*) OVER () AS all_rows
FROM input_stages
WHERE run = $run
ORDER BY wait_micros DESC, path, stage
LIMIT 200;
