-- The buffers that are alive at the planned peak of the largest programs.
WITH largest_programs AS (
    SELECT program, program_id
    FROM program_memory
    WHERE run = $run AND has_run AND total_bytes > 0
    ORDER BY total_bytes DESC, program, program_id::VARCHAR
    LIMIT 8
)
SELECT
    b.program, b.program_id::VARCHAR AS program_id, name, kind, element_type || shape::VARCHAR AS shape,
    parse_filename(file) || ':' || lineno AS line, bytes, 100 * share AS percent,
    count(*) OVER same_program AS all_rows
FROM program_buffers b
JOIN largest_programs p ON (p.program, p.program_id) IS NOT DISTINCT FROM (b.program, b.program_id)
WHERE run = $run
WINDOW same_program AS (PARTITION BY b.program, b.program_id)
QUALIFY row_number() OVER (same_program ORDER BY bytes DESC, name, instruction) <= 200
ORDER BY b.program, b.program_id, bytes DESC, name, instruction;
