-- The ops that Python ran one at a time in TensorFlow, with no function around them.

CREATE VIEW _eager_calls AS
SELECT run, step FROM _events WHERE name = 'EagerExecute';
