SELECT DISTINCT host, run FROM health WHERE {collectors:Bool} AND host IN {among:Array(String)}
