SELECT max({longest_window:UInt64}) AS ns FROM health WHERE {health:Bool}
