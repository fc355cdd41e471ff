-- The conditions that every report's queries may use, as in `WHERE {windows:Bool}`.
-- A time is given as text where the index must understand it, and else in nanoseconds.

-- name: windows
-- The selected hosts' summary rows in the range.
{hosts:Bool} AND {in_range:Bool}
-- name: detail
{hosts:Bool} AND {detail_in_range:Bool}
-- name: health
-- As `windows`, for the table that holds the labels itself.
{collectors:Bool} AND {in_range:Bool}

-- name: hosts
-- Rows of the selected hosts and labels, at any time.
{named_hosts:Bool} AND {labelled_run:Bool}
-- name: collectors
{named_hosts:Bool} AND {labelled:Bool}
-- name: named_hosts
{host_listed:Bool} AND {host_matches:Bool}
-- name: host_listed
host IN {host_names:Array(String)}
-- name: host_matches
match(host, {host_pattern:String})
-- name: labelled
arrayAll((n, pattern) -> has(`labels.name`, n) AND match(`labels.value`[indexOf(`labels.name`, n)], pattern),
    {label_names:Array(String)}, {label_patterns:Array(String)})
-- name: labelled_run
(host, run) GLOBAL IN (SELECT DISTINCT host, run FROM health WHERE {health:Bool})

-- name: in_range
{begins_in_reach:Bool} AND toUnixTimestamp64Nano(time) + toInt64(window_ns) > {host_since:Int64}
-- name: detail_in_range
{begins_in_reach:Bool} AND toUnixTimestamp64Nano(time) + toInt64(duration_ns) > {host_since:Int64}
-- name: begins_in_reach
time >= {reach_time:String} AND time < {until_time:String} AND {shifted_or_recent:Bool}
-- name: begins_inside
time >= {start_time:String} AND time < {end_time:String}
-- name: lives
-- The rows of thread_lives that can speak for the range.
{hosts:Bool} AND time >= {lives_time:String} AND time < {end_time:String}

-- name: host_since
-- By default, a host whose clock is wrong has its own last hour.
greatest({since:Int64}, transform(toString(host), {shifted_hosts:Array(String)}, {shifted_since:Array(Int64)},
    {true_since:Int64}))
-- name: shifted_or_recent
host IN {shifted_hosts:Array(String)} OR time >= {true_start_time:String}
-- name: skew
-- Of a row's clock, if that is known to be wrong.
transform(concat(toString(run), ' ', toString(clock_offset_ns)), {wrong_clocks:Array(String)},
    {skews:Array(Int64)}, toInt64(0))

-- name: threads
-- Rows whose own columns pass the thread filters.
{pid_listed:Bool} AND {tid_listed:Bool} AND {comm_matches:Bool} AND {cgroup_matches:Bool}
-- name: pid_listed
pid IN {pids:Array(UInt32)}
-- name: tid_listed
tid IN {tids:Array(UInt32)}
-- name: comm_matches
match(comm, {comm_pattern:String})
-- name: cgroup_matches
{path_matches:Bool} AND {contained:Bool}
-- name: path_matches
match(cgroup, {cgroup_pattern:String})
-- name: contained
cityHash64(cgroup) IN {contained_ids:Array(UInt64)}

-- name: victim_windows
-- The windows of the threads that pass the filters in any one of them. victims.py can make this cheaper.
{windows:Bool} AND {victim:Bool}
-- name: victim
(host, run, thread) GLOBAL IN (
    SELECT DISTINCT host, run, thread FROM thread_windows WHERE {windows:Bool} AND {threads:Bool})
-- name: candidate
-- A victim, or a thread that may have slept through the range as one.
(host, run, thread) GLOBAL IN (SELECT host, run, thread FROM {matching_threads:Identifier})
-- name: matches
{threads:Bool}
-- name: on_victim_host
host IN {victim_hosts:Array(String)}
-- name: listed_victim
{on_victim_host:Bool} AND (host, run, {identity:UInt64}) IN {victims:Array(Tuple(String, UInt64, UInt64))}
-- name: listed_candidate
{on_victim_host:Bool} AND (host, run, {identity:UInt64}) IN {candidates:Array(Tuple(String, UInt64, UInt64))}
-- name: passing_or_renamed
{threads:Bool} OR (host, run, thread) IN {renamed:Array(Tuple(String, UInt64, UInt64))}

-- name: own
-- The rule of relations.py, for a victim's row that is joined with its thieves.
{same_program:Bool} OR (thief_name = comm AND {thief_selected:Bool})
-- name: same_program
(thief_pid != 0 AND thief_pid = pid) OR (thief_name = comm AND thief_related)
-- name: thief_selected
{thief_pid_listed:Bool} AND {thief_tid_listed:Bool} AND {thief_comm_matches:Bool}
    AND {thief_cgroup_matches:Bool}
-- name: thief_pid_listed
thief_pid IN {pids:Array(UInt32)}
-- name: thief_tid_listed
thief_tid IN {tids:Array(UInt32)}
-- name: thief_comm_matches
match(thief_name, {comm_pattern:String})
-- name: thief_cgroup_matches
{thief_path_matches:Bool} AND {thief_contained:Bool}
-- name: thief_path_matches
match(thief_cgroup, {cgroup_pattern:String})
-- name: thief_contained
cityHash64(thief_cgroup) IN {contained_ids:Array(UInt64)}

-- name: pool_selected
-- A row of thread_pool_windows whose process, or one of whose workers, passes the thread filters.
{pid_listed:Bool} AND {cgroup_matches:Bool} AND arrayExists((tid, comm) -> {tid_listed:Bool} AND {comm_matches:Bool},
    arrayPushBack(`workers.tid`, pid), arrayPushBack(`workers.comm`, comm))

-- name: one_grain
-- For a table's history. sources.py adds it to each query, and gives the bounds and the dirty spans.
(row_time < {periods_from:String} OR row_time >= {periods_to:String} OR {dirty_row:Bool})
    AND (minutes = 0 OR (minutes = 60 AND {from_hours:Bool})
        OR (minutes = 5 AND {from_periods:Bool} AND NOT {from_hours:Bool}))
-- name: from_periods
period >= {periods_from:String} AND period < {periods_to:String} AND NOT {dirty_period:Bool}
-- name: from_hours
period >= {hours_from:String} AND period < {hours_to:String} AND NOT {dirty_hour:Bool}
-- name: dirty_time
period >= {span_opens:String} AND period < {span_closes:String}
-- name: dirty_span
host IN {span_hosts:Array(String)} AND period >= {span_opens:String} AND period < {span_closes:String}

-- What a window's row and a rollup have in different ways.
-- name: by_name
0
-- name: identity
thread
-- name: thief_identity
thief_thread
-- name: thread_count
uniq(host, run, thread)
-- name: thread_count_in_rollups
uniqArray(arrayMap(tid -> cityHash64(host) + run * 0x400000 + tid, tids))
-- name: window_count
1
-- name: window_count_in_rollups
rows
-- name: longest_window
window_ns
-- name: longest_window_in_rollups
longest_window_ns
-- name: period_start
time
-- name: period_start_in_rollups
period
-- name: same_program_in_rollups
(thief_pid != 0 AND thief_pid = pid) OR (thief_related AND (minutes > 0 OR thief_name = comm))
