SELECT checker, report
FROM tfprof_advice($run)
-- tfprof ranks scopes by their totals but prints their own times, which are mostly 0.
WHERE report <> '' AND NOT regexp_matches(report, 'top 1 graph node: .*total: \dus')
ORDER BY checker, position;
