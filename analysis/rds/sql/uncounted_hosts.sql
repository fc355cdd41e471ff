-- Hosts with windows in which the probe was not counting. An imported printout has rows all the same.
SELECT DISTINCT host FROM health WHERE {health:Bool} AND NOT {counting:Bool}
