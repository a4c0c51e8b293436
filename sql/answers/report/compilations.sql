-- Each time that a function was traced or compiled.
SELECT
    coalesce(program, '(unnamed)') AS name, step::VARCHAR AS step, micros, tracing_micros, lowering_micros, compiling_micros,
    count(*) OVER () AS all_rows
FROM compilations
WHERE run = $run
ORDER BY micros DESC, start_micros
LIMIT 200;
