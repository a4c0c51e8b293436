-- What changed from the base, judged at 5%.
SELECT *, count(rank) OVER (PARTITION BY level) AS all_rows
FROM diff($base, $run, fail_above := 5)
QUALIFY level = 'step' OR rank <= 200 OR verdict <> 'ok'
ORDER BY level <> 'step', level, rank, name;
