-- Where one RDS connection's completions were handled in one window: on one CPU, by one interrupt or thread.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    run,  -- the collector run
    local,  -- this host's address
    peer,  -- the other end's address
    tos,  -- the type of service, or lane
    transport,  -- ib, tcp or loop
    side,  -- send or receive
    cpu,  -- CPU number
    irq,  -- the interrupt that the softirq followed; null if none
    nullIf(handler, 0) AS tid,  -- the kernel thread that handled them; null if none
    name,  -- the name of that interrupt or thread; empty if a process's own call handled them
    samples,  -- of one completion in 16; 0 if it only ended a long gap
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM rds_windows
ARRAY JOIN `handlers.side` AS side, `handlers.cpu` AS cpu, `handlers.irq` AS irq, `handlers.tid` AS handler,
    `handlers.name` AS name, `handlers.samples` AS samples
