-- A length of time as a finding's sentences give it, with three significant digits.
CREATE MACRO _duration_text(micros) AS CASE
    WHEN micros >= 999.5e6 THEN printf('%.0f s', micros / 1e6)
    WHEN micros >= 999.5e3 THEN printf('%.3g s', micros / 1e6)
    WHEN micros >= 999.5 THEN printf('%.3g ms', micros / 1e3)
    ELSE printf('%.3g us', micros / 1.0)
END;
