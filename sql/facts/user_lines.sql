-- The line of the user's code that made each node: the innermost frame of its stack outside installed packages.

-- The usual frameworks are also known by their own folders. They may be installed from source, and PyTorch's profiler
-- cuts the search path off its files' names.
CREATE MACRO _is_installed(file) AS regexp_matches(replace(file, '\', '/'),
    '(^|/)((site|dist)-packages|third_party/py|(?i:lib)/python[\d.]+)/|^<(built-in|frozen|embedded)|^nn\.Module|^$'
    || '|(^|/)((jax|optax|haiku)/_src|flax/(core|linen|nnx)|keras/src|tensorflow/python)/'
    || '|(^|/)transformer_engine/(jax|pytorch)/'
    || '|^(torch(vision|audio|rec|ao)?|numpy|transformers|diffusers|accelerate|deepspeed|(pytorch_)?lightning)/'
    || '|^(runpy|threading|contextlib|functools)\.py$'
);

CREATE VIEW _user_lines AS
SELECT run, node_id, unnest(arg_max({'file': file, 'lineno': lineno, 'function': nullif(function, '')}, position))
FROM traces
WHERE NOT _is_installed(file)
GROUP BY run, node_id;
