-- Medians over steps of something, such as an op type, that some steps do not have.

-- Pads a list to one item per step, since an op type or scope cost nothing in the steps where it did not run.
CREATE MACRO _padded(items, steps) AS list_resize(items, steps, 0);

-- A part that ran in under half of the steps has the median 0. Padding its list would cost steps times parts.
CREATE MACRO _median_per_step(items, steps) AS
CASE WHEN 2 * len(items) >= steps THEN list_median(_padded(items, steps)) ELSE 0 END;
