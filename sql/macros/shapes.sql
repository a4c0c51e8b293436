-- Arithmetic on the shapes of tensors. It is in DOUBLE, which is exact up to 9e15 and cannot overflow.

-- The product of a list of numbers, which is 1 for an empty list.
CREATE MACRO _product_of(sizes) AS list_product(sizes || [1]);

-- The number of elements of a shape, or NULL unless every size is known. An unknown size is stored as -1.
CREATE MACRO _elements(shape) AS CASE WHEN shape = [] THEN 1 WHEN list_min(shape) >= 0 THEN list_product(shape) END;

CREATE MACRO _broadcast_elements(a, b) AS
CASE WHEN _elements(a) * _elements(b) > 0 THEN
    list_product([greatest(a[-axis], b[-axis], 1) FOR axis IN range(1, greatest(len(a), len(b)) + 2)])
ELSE _elements(a) * _elements(b) END;
