SELECT count() AS rows FROM pool_windows WHERE {windows:Bool}
