-- name: named
{workqueue_matches:Bool} AND {function_matches:Bool}
-- name: workqueue_matches
match(workqueue, {workqueue_pattern:String})
-- name: function_matches
match(function, {function_pattern:String})
-- name: named_windows
{windows:Bool} AND {named:Bool}
-- name: near_range
{hosts:Bool} AND time >= {from_time:String} AND time < {to_time:String} AND {named:Bool}
-- name: near_stalls
host IN {stalled:Array(String)} AND time >= {from_time:String} AND time < {to_time:String}
-- name: event_in_range
ns >= greatest({since:Int64}, {start:Int64}) AND ns < {until:Int64}
-- name: is_worker
-- Any process can call itself a kworker, but the kernel's threads stay in the root cgroup.
startsWith(comm, 'kworker/') AND cgroup IN ('', '/')
-- name: pool_windows
-- Of applications. Threads that each wait for work of their own are no pool.
{windows:Bool} AND {pool_selected:Bool} AND pool != '' AND {all_names:Bool}
