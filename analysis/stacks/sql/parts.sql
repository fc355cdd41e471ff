-- name: asked
-- For rows of either table of stacks.
{syscall_listed:Bool} AND {state_listed:Bool} AND {reason_matches:Bool}
-- name: syscall_listed
syscall IN {syscalls:Array(String)}
-- name: state_listed
toString(state) IN {states:Array(String)}
-- name: reason_matches
match(reason, {reason_pattern:String})

-- name: user_stack
-- Its frames, and their locations if offsets are shown.
[if({user:Bool}, user_frames, ''), if({user:Bool} AND {offsets:Bool}, user_locations, '')]

-- name: owned
-- The names of its process and its thread.
[transform(concat(host, ' ', toString(pid)), {processes:Array(String)}, {leaders:Array(String)}, toString(comm)),
    toString(comm)]
-- name: unowned
materialize([''])

-- name: asked_windows
{windows:Bool} AND {of_threads:Bool} AND {asked:Bool}
-- name: of_threads
-- A thread that slept through the range has rows in stack_windows but none in thread_windows.
{threads:Bool} OR {victim:Bool}
-- name: of_these_threads
{threads:Bool} OR (host, run, thread) GLOBAL IN (
    SELECT DISTINCT host, run, thread FROM stack_windows WHERE {asked_windows:Bool})
