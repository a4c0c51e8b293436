-- Figures as they appear in a finding's sentences.

CREATE MACRO _duration_text(micros) AS CASE
    WHEN micros >= 999.5e6 THEN printf('%.0f s', micros / 1e6)
    WHEN micros >= 999.5e3 THEN printf('%.3g s', micros / 1e6)
    WHEN micros >= 999.5 THEN printf('%.3g ms', micros / 1e3)
    ELSE printf('%.3g us', micros / 1.0)
END;

-- As in "152 ms per step (83%)". `usual` is the run's row of `_usual_steps`.
CREATE MACRO _cost_text(micros, usual) AS concat(
    _duration_text(micros / usual.steps), if(usual.has_steps, ' per step', ' of the capture'),
    printf(' (%.0f%%)', 100 * micros / usual.micros)
);
