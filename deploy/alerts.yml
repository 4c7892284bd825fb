# Prometheus alert rules to start from. docs/monitoring.md explains each metric.
groups:
  - name: openclaw
    rules:
      - alert: OpenClawDown
        expr: up{job="openclaw"} == 0
        for: 2m
        annotations:
          summary: "The gateway at {{ $labels.instance }} does not answer."
      - alert: OpenClawStoreFailing
        expr: openclaw_store_failing == 1
        for: 1m
        annotations:
          summary: "Agent {{ $labels.agent }} cannot store messages. Check the disk or the database."
      - alert: OpenClawTurnsFailing
        expr: sum by (agent) (increase(openclaw_turns_total{status="error"}[10m])) >= 3
        annotations:
          summary: "Turns of agent {{ $labels.agent }} fail. See openclaw_provider_errors_total."
      - alert: OpenClawQueueLong
        expr: openclaw_turns_queued > 50
        for: 10m
        annotations:
          summary: "Turns wait. Raise agents.defaults.maxConcurrent, or add a gateway."
      - alert: OpenClawRepliesUndelivered
        expr: max by (channel, account) (openclaw_outbox_oldest_seconds) > 300
        annotations:
          summary: "Replies for {{ $labels.channel }} have waited for over five minutes."
      - alert: OpenClawBridgeDown
        expr: max by (channel, account) (openclaw_bridge_connected) == 0
        for: 5m
        annotations:
          summary: "The {{ $labels.channel }} bridge is not connected. Run openclaw channels status."
      - alert: OpenClawCronFailing
        expr: increase(openclaw_cron_runs_total{status="error"}[1h]) > 0
        annotations:
          summary: "A cron job has failed. Run openclaw cron list."
      - alert: OpenClawIndexBehind
        expr: openclaw_index_lag_seconds > 900
        annotations:
          summary: "The search index of agent {{ $labels.agent }} is behind. See the gateway's log."
      - alert: OpenClawMaintenanceFailing
        expr: increase(openclaw_maintenance_runs_total{status="error"}[1h]) > 0
        annotations:
          summary: "Background maintenance fails. See the gateway's log."
