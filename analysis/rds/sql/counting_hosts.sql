SELECT DISTINCT host FROM health WHERE {health:Bool} AND {counting:Bool}
