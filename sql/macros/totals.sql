-- The sum of the FLOPs of some calls, or NULL where it would mislead: when some call has no figure, and the sum is 0 or
-- that of `trust` is negative. facts/flops/counts.sql defines `uncounted` and `trust`.
CREATE MACRO _total_float_ops(float_ops, uncounted, trust) AS
CASE WHEN sum(uncounted) = 0 OR (sum(float_ops) > 0 AND coalesce(sum(trust), 0) >= 0) THEN sum(float_ops) END;
