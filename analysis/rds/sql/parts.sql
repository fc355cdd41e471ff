-- name: lanes
-- The selected rows of rds_windows.
{windows:Bool} AND {local_within:Bool} AND {peer_within:Bool} AND {tos_listed:Bool}
-- name: local_within
arrayExists(network -> isIPAddressInRange(toString(local), network), {local_networks:Array(String)})
-- name: peer_within
arrayExists(network -> isIPAddressInRange(toString(peer), network), {peer_networks:Array(String)})
-- name: tos_listed
tos IN {tos_values:Array(UInt8)}
-- name: on_peer_host
host IN {peer_hosts:Array(String)}
-- name: counting
-- For rows of health.
arrayExists((name, state) -> name = 'rds' AND state = 'active', `probes.name`, `probes.state`)

-- name: unattached
ib_xmit IS NULL OR send_cqe IS NULL
-- name: unattached_in_rollups
unattached

-- name: by_connection
host, local, peer, tos, transport
-- name: by_host
host
-- name: by_peer
peer
-- name: by_tos
tos

-- name: delay
-- A message's time in sendmsg and then on the link. That is timed over IB; elsewhere it follows from the
-- backlog and the rate, by Little's law.
if(send_msg > 0, send_ns / (send_msg + send_errors) + if(transport = 'ib', cqe_wait_ns / nullIf(cqe_timed, 0),
    greatest(0, queued + unacked - {normal_backlog:Int64}) * window_ns / nullIf(send_msg, 0)), NULL)
-- name: failures
arraySum((name, n) -> if(name = 'EINTR', 0, n), `errors.name`, `errors.count`)

-- name: ranked_gaps
-- The buckets of a window's longest gap, third longest and so on; 0 where it has too few.
arrayMap(rank -> arrayFirst((bucket, longer) -> longer >= rank, arrayReverse(`gaps.bucket`),
    arrayCumSum(arrayReverse(`gaps.count`))), {ranks:Array(UInt8)})
