-- Each allocator's peak.
SELECT * EXCLUDE (run) FROM _shown_peaks WHERE run = $run ORDER BY peak_bytes DESC, allocator;
