"""The figures of a private study: functions of noised tables, with intervals from a parametric bootstrap."""
