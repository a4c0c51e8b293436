SELECT checker, report
FROM tfprof_advice($run)
WHERE report <> ''
ORDER BY checker, position;
