SELECT table AS view, name, type, comment AS meaning FROM system.columns
WHERE database = currentDatabase() AND table IN {names:Array(String)} ORDER BY table, position
