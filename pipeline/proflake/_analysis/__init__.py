"""Answers beyond tfprof that need more than a view: the regression gate and the HTML report."""
