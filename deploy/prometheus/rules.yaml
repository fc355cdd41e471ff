# Alerts on stallscope's own health, for Prometheus's rule_files. docs/operations.md says what to scrape.
groups:
  - name: stallscope
    rules:
      - alert: StallscopeCollectorStuck
        # The longest --window is 10 minutes. A new collector has closed none yet.
        expr: increase(stallscope_windows_total[12m]) == 0 and stallscope_windows_total offset 12m
        labels: {severity: critical}
        annotations:
          summary: The collector on {{ $labels.instance }} has closed no window for 12 minutes
          fix: See `journalctl -u stallscope-collect`, and restart it
      - alert: StallscopeCollectorBehind
        expr: increase(stallscope_lost_total{cause="ring_full"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The collector on {{ $labels.instance }} cannot keep up, so some time is unknown
          fix: Raise --ring-bytes for bursts, or run fewer --probes
      - alert: StallscopeSpoolGrowing
        expr: stallscope_spool_batches{tier="summary"} > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Batches are not leaving {{ $labels.instance }}
          fix: Run `stallscope doctor` there
      - alert: StallscopeSpoolDropping
        expr: increase(stallscope_spool_dropped_batches_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The spool on {{ $labels.instance }} is full, and {{ $labels.tier }} batches are being lost
          fix: Run `stallscope doctor` there, or raise --spool-bytes
      - alert: StallscopeStoreUnavailable
        expr: stallscope_store_available == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The aggregator on {{ $labels.instance }} cannot insert
          fix: See `journalctl -u stallscope-aggregate`
      - alert: StallscopeRollupFailing
        expr: stallscope_rollup_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The aggregator on {{ $labels.instance }} cannot roll up, so thread rows will expire with no history
          fix: See `journalctl -u stallscope-aggregate`
      - alert: StallscopeBatchesRejected
        expr: increase(stallscope_rejected_batches_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The aggregator on {{ $labels.instance }} has set batches aside
          fix: See `stallscope rejected list`
