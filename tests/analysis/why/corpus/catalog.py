"""Every scene, in the order of play."""

from tests.analysis.why.corpus import java, nats, postgres, python, redis, shell, web

SCENES = [
    # Alone. Those that wait for a window's edge come last, to wait less.
    redis.redis_script,
    redis.redis_keys,
    nats.nats_long_poll,
    python.interpreter_lock,
    python.starved_producer,
    python.woken_once,
    shell.parent_in_wait,
    postgres.postgres_neighbours,
    java.java_collections,
    # Together, the longest first.
    redis.redis_bursts,
    java.java_synchronized,
    postgres.postgres_idle_transaction,
    postgres.postgres_replica,
    redis.redis_stopped,
    redis.redis_long_poll,
    java.java_deadlock,
    redis.redis_replica,
    web.nginx_upstream,
    web.nginx_idle,
    web.http_long_poll,
    java.java_pool,
    python.full_pipe,
    shell.flock,
    shell.sqlite,
    shell.idle_tools,
]
