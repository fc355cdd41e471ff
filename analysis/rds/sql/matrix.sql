SELECT host, peer, sum(send_msg) AS all_send_msg, sum(bytes) AS all_bytes, sum(send_errors) AS all_send_errors
FROM rds_windows WHERE {lanes:Bool} GROUP BY host, peer
