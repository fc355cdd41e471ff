-- What each --by groups by. What is not one thread or process (an interrupt, a fold) is known by its name.

-- name: victims_by_thread
host, run, thread
-- name: victims_by_name
host, thread
-- name: victims_by_process
-- A trace that has no pids has no processes either.
host, run, pid, if(pid = 0, thread, 0)
-- name: victims_by_comm
comm
-- name: victims_by_cgroup
cgroup
-- name: victims_by_host
host

-- name: thieves_by_thread
host, {thief_run:UInt64}, thief_thread,
    if(thief_thread > 0, 0, cityHash64(thief_pid, thief_name, thief_cgroup))
-- name: thieves_by_name
5 * cityHash64(host) + {name_hash:UInt64}
-- name: thieves_by_process
host, {thief_run:UInt64}, thief_pid,
    multiIf(thief_pid > 0, 0, thief_thread > 0, thief_thread, cityHash64(thief_name, thief_cgroup))
-- name: thieves_by_comm
thief_name
-- name: thieves_by_cgroup
thief_cgroup, if(thief_kind = 'task', 0, cityHash64(thief_name))
-- name: thieves_by_host
host, thief_name
-- name: thief_run
(thief_thread + thief_pid > 0) * run

-- The groups that lie within one host, each as one number, for leading_hosts.sql.
-- name: hash_by_thread
{thief_run:UInt64} + thief_thread
    + (thief_thread = 0) * (bitShiftLeft(toUInt64(thief_pid), 32) + {name_hash:UInt64})
-- name: hash_by_name
{name_hash:UInt64}
-- name: hash_by_process
{thief_run:UInt64} + bitShiftLeft(toUInt64(thief_pid), 32)
    + (thief_pid = 0) * (thief_thread + (thief_thread = 0) * ({name_hash:UInt64}))
-- name: hash_by_host
cityHash64(thief_name)
-- name: name_hash
cityHash64(thief_name) + 3 * cityHash64(thief_cgroup)
