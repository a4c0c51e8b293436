-- The memory that XLA planned for each program that ran.
SELECT
    program, program_id::VARCHAR AS program_id, argument_bytes, output_bytes, temp_bytes, alias_bytes, total_bytes,
    count(*) OVER () AS all_rows
FROM program_memory
WHERE run = $run AND has_run AND total_bytes > 0
ORDER BY total_bytes DESC, program, program_id
LIMIT 8;
