"""Every scene of the second set, in the order of play."""

from tests.analysis.why.corpus.second import jobs, mariadb, memcached, services

SCENES = [
    # Alone.
    services.haproxy_regex,
    jobs.starved_lock_holder,
    jobs.journal_behind_dump,
    # Together, the longest first.
    mariadb.mariadb_migration,
    memcached.memcached_noreply,
    services.strace_into_pager,
    services.full_backlog,
    services.slow_resolver,
    services.suspended_log_daemon,
    memcached.memcached_frozen,
    jobs.unread_stderr,
    jobs.rsync_bwlimit,
]
