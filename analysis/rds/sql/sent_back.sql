SELECT (host, local, peer, tos, transport) AS key, sum(send_msg) AS messages, sum(bytes) AS size
FROM rds_windows
WHERE {on_peer_host:Bool} AND {in_range:Bool} GROUP BY host, local, peer, tos, transport
