-- One window that a collector observed: its probes and what it lost.
-- Where a host has no row, nothing is known about it.
SELECT
    host,  -- the host's name
    time,  -- when the window starts, in UTC
    window_ns,  -- the window's length; a run's first and last are shorter
    run,  -- the collector run; thread ids are unique within one host and run
    kernel,  -- the kernel's release
    machine,  -- the CPU architecture
    cpus,  -- CPUs online
    version,  -- the version of stallscope
    source,  -- live, or the format of the imported trace
    detail,  -- the detail mode: always, triggered or off
    last AS ended_cleanly,  -- whether the run ended cleanly with this window
    events,  -- events accounted
    CAST(mapFromArrays(`probes.name`, `probes.state`) AS Map(String, String))
    AS probes,  -- each probe's state: active, unavailable or off
    mapFilter((name, reason) -> reason != '', mapFromArrays(`probes.name`, `probes.reason`))
    AS probe_reasons,  -- why a probe is unavailable, or how an active one is set or limited
    arraySum((name, count) -> if(startsWith(name, 'spool_'), 0, count), `losses.name`, `losses.count`)
    AS lost_events,  -- events, stacks and lines lost in the window; `losses` says how
    arraySum((name, count) -> if(startsWith(name, 'spool_'), count, 0), `losses.name`, `losses.count`)
    AS dropped_batches,  -- batches that a full spool dropped in the window
    CAST(mapFromArrays(arrayMap((probe, name) -> concat(probe, '.', name), `losses.probe`, `losses.name`),
      `losses.count`) AS Map(String, UInt64))
    AS losses,  -- each loss's count, under PROBE.CAUSE
    CAST(mapFromArrays(`labels.name`, `labels.value`) AS Map(String, String))
    AS labels,  -- the collector's labels
    minutes AS rollup_minutes  -- 0; or 5 where windows have expired, and this row is their rollup
FROM health
