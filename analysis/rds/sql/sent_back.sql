-- The other ends of lanes.
SELECT (host, local, peer, tos, transport) AS key, sum(send_msg) AS messages, sum(bytes) AS size,
    sum(arrived_msg) AS arrived, sum(recv_msg) AS read, sum(recv_bytes) AS read_size,
    intDiv(sum(unread_ns), nullIf(sum(unread_timed), 0)) AS unread, max(longest_unread_ns) AS longest_unread
FROM rds_windows
WHERE {on_peer_host:Bool} AND {in_range:Bool} GROUP BY host, local, peer, tos, transport
