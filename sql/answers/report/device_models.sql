-- The models of the devices that did the work, and where their peaks are from.
SELECT model, count(*) AS devices, peak_flops_from, peak_bytes_from
FROM devices
WHERE run = $run AND has_work
GROUP BY model, peak_flops_from, peak_bytes_from
ORDER BY count(*) DESC, model;
