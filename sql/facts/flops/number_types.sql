-- TensorFlow's name of a type, as XLA spells it: `DT_HALF` gives `f16`, and `DT_QUINT8` gives `u8`.
CREATE MACRO _number_type(dtype) AS
CASE regexp_replace(dtype, '^DT_|_REF$', '', 'g')
    WHEN 'FLOAT' THEN 'f32'
    WHEN 'HALF' THEN 'f16'
    WHEN 'DOUBLE' THEN 'f64'
    WHEN 'BOOL' THEN 'pred'
    ELSE nullif(lower(replace(regexp_extract(
        replace(replace(replace(replace(dtype, 'UINT', 'U'), 'INT', 'S'), 'FLOAT', 'F'), 'COMPLEX', 'C'),
        '(BF|[FUSC])\d+(_E\d[A-Z\d]+)?'), '_', '')), '')
END;

CREATE MACRO _type_bytes(number_type) AS
if(number_type = 'pred', 1, try_cast(regexp_extract(number_type, '\d+') AS INT) / 8);
