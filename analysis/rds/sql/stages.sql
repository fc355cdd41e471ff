SELECT intDiv(toUnixTimestamp64Nano(time), {step:Int64}) AS step, local, peer, tos,
    [sum(send_msg), sum(send_xmit), sum(ib_xmit), sum(send_cqe)] AS calls
FROM rds_windows WHERE {lanes:Bool} GROUP BY step, local, peer, tos
