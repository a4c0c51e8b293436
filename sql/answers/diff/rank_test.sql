-- The one-sided Mann-Whitney test on two lists of numbers.

-- How many pairs have the value from `high` strictly above the one from `low`.
CREATE MACRO _pairs_above(low, high) AS
list_sum(list_transform(
    list_sort([{value: x, is_low: false} FOR x IN high] || [{value: x, is_low: true} FOR x IN low]),
    lambda item, place: if(item.is_low, 0, place)
)) - len(high) * (len(high) + 1) / 2;

-- The chance that all m values of one list are above all n of the other: the smallest p-value there can be.
CREATE MACRO _smallest_p(n, m) AS exp(lgamma(n + 1) + lgamma(m + 1) - lgamma(n + m + 1));

-- The normal distribution's tail over its density, at z >= 0: Zelen and Severo's polynomial. DuckDB has no erf.
CREATE MACRO _tail_over_density(z) AS [
    t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    FOR t IN [1 / (1 + 0.2316419 * z)]
][1];

-- P(Z > z), for z >= 0, of the standardised statistic. The normal tail is too cautious for a handful of steps, so it
-- gets its Edgeworth term, as an exponent to keep the result above 0.
CREATE MACRO _rank_tail(z, n, m) AS
exp(
    -z * z / 2
    - (n * n + m * m + n * m + n + m) / (20 * n * m * (n + m + 1)) * (z * z * z - 3 * z) / _tail_over_density(z)
) * _tail_over_density(z) / sqrt(2 * pi());

-- The chance of at least `pairs` pairs by luck alone, with n and m values. The list only gives z a name.
CREATE MACRO _rank_p(pairs, n, m) AS
CASE WHEN pairs = n * m THEN _smallest_p(n, m) ELSE greatest(_smallest_p(n, m), [
    abs((z < 0)::DOUBLE - _rank_tail(abs(z), n, m))
    FOR z IN [(pairs - 0.5 - n * m / 2) / sqrt(n * m * (n + m + 1) / 12)]
][1]) END;
