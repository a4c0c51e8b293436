-- The lasting changes in each series.
SELECT * EXCLUDE (verdict) FROM trend($by, $over);
