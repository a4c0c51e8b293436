FROM diff($base, $run, fail_above := 5)
WHERE level = 'step' OR rank <= 200 OR verdict = 'regression';
