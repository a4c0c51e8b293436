-- What is worth looking into.
SELECT kind, micros_at_stake, evidence, advice FROM findings WHERE run = $run ORDER BY rank;
