-- The FLOPs of TensorFlow's Einsum, from its equation and the shapes of its operands.

-- An operand's labels, one per axis. Digits stand for the axes of an ellipsis, which align at the right.
CREATE MACRO _einsum_labels(term, shape) AS
regexp_extract_all(replace(term, '...', right('0123456789', greatest(len(shape) - len(term) + 3, 0))), '.');

-- One row per equation and shapes that can be counted: the FLOPs in matrix products, and the others.
CREATE VIEW _einsum_figures AS
WITH operands AS (
    SELECT
        equation, input_shapes, input_shapes[1] AS a, input_shapes[2] AS b, contains(equation, ',') AS has_two_operands,
        _einsum_labels(regexp_extract(equation, '^[^,-]*'), a) AS a_labels,
        _einsum_labels(regexp_extract(equation, ',([^-]*)', 1), b) AS b_labels,
        regexp_extract_all(replace(split_part(equation, '->', 2), '...', '0123456789'), '.') AS result_labels
    FROM (SELECT DISTINCT equation, input_shapes FROM _calls WHERE contains(op, 'Einsum') AND equation IS NOT NULL)
), labelled_axes AS (
    SELECT *, [
        {
            'a': a[list_position(a_labels, label)],
            'b': b[list_position(b_labels, label)],
            'is_kept': list_contains(result_labels, label)
        }
        FOR label IN list_distinct(a_labels || b_labels)
    ] AS axes
    FROM operands
    WHERE _elements(a) IS NOT NULL AND len(a_labels) = len(a)
        AND (NOT has_two_operands OR (_elements(b) IS NOT NULL AND len(b_labels) = len(b)))
), counts AS (
    SELECT
        *,
        [x FOR x IN axes IF NOT x.is_kept AND x.a + x.b IS NOT NULL] <> [] AS contracts,
        _product_of([greatest(x.a, x.b) FOR x IN axes IF x.is_kept OR x.a + x.b IS NOT NULL]) AS products,
        -- Each operand is first summed over the axes that only it has and the result lacks.
        _product_of([x.a FOR x IN axes]) - _product_of([x.a FOR x IN axes IF x.is_kept OR x.b IS NOT NULL])
        + _product_of([x.b FOR x IN axes]) - _product_of([x.b FOR x IN axes IF x.is_kept OR x.a IS NOT NULL]) AS sums
    FROM labelled_axes
)
SELECT
    equation, input_shapes,
    if(contracts, 2 * products, 0) AS einsum_products,
    sums + if(has_two_operands AND NOT contracts, products, 0) AS einsum_others
FROM counts;
