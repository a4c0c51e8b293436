-- What PyTorch's runs computed. A row is one op with the shapes of its arguments, and its `uses` list how often it ran
-- in each step, as in `_calls`.
CREATE VIEW _torch_calls AS
WITH step_uses AS (
    SELECT run, call_id, step, count(*) AS executions FROM events WHERE call_id IS NOT NULL AND step IS NOT NULL GROUP BY ALL
), call_uses AS (
    SELECT run, call_id, list({'step': step, 'executions': executions}) AS uses FROM step_uses GROUP BY ALL
)
FROM aten_calls JOIN call_uses USING (run, call_id);
