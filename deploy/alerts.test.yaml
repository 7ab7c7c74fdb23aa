# The cluster `well` must raise nothing, even with a restart and short troubles. Each alert is raised by `ill`.
rule_files: [alerts.yaml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - {series: 'quota_advisor_info{kafka_cluster="well",mode="approve"}', values: 1x2 stale}
      - {series: 'quota_advisor_info{kafka_cluster="well",mode="auto"}', values: _x4 1x300}
      - {series: 'quota_advisor_cycle_age_seconds{kafka_cluster="well"}', values: 30x300}
      - {series: 'quota_advisor_source_lag_seconds{kafka_cluster="well"}', values: 600x300}
      - {series: 'quota_advisor_plan_age_seconds{kafka_cluster="well"}', values: 3700x300}
      - {series: 'quota_advisor_trouble{kafka_cluster="well",step="cluster"}', values: 0x3 1 1 0x300}
      - {series: 'quota_advisor_trouble{kafka_cluster="well",step="history"}', values: 0x3 1 1 0x300}
      - {series: 'quota_advisor_slack_connected{kafka_cluster="well"}', values: 1x3 0 0 1x300}
      - {series: 'quota_advisor_writes_in_doubt{kafka_cluster="well"}', values: 0x4 1 0x300}
      - {series: 'quota_advisor_changes_total{kafka_cluster="well",outcome="applied"}', values: 0+1x300}
      - {series: 'quota_advisor_changes_total{kafka_cluster="well",outcome="failed"}', values: 3x300}
      - {series: 'quota_advisor_proposals{kafka_cluster="well",state="applied"}', values: 9x300}
      - {series: 'quota_advisor_paused{kafka_cluster="well"}', values: 1x200 0x100}
      - {series: 'quota_advisor_tenant_quota_use_ratio{kafka_cluster="well",tenant="etl"}', values: 1x20 0.1x280}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[25h])
        eval_time: 25h
        exp_samples: []

  - interval: 5m
    input_series:
      - {series: 'quota_advisor_info{kafka_cluster="empty"}', values: 1x300}
      - {series: 'quota_advisor_info{kafka_cluster="ill"}', values: 1x280 stale}
      - {series: 'quota_advisor_cycle_age_seconds{kafka_cluster="ill"}', values: 0+300x300}
      - {series: 'quota_advisor_source_lag_seconds{kafka_cluster="ill"}', values: 0+300x300}
      - {series: 'quota_advisor_plan_age_seconds{kafka_cluster="ill"}', values: 0+300x300}
      - {series: 'quota_advisor_trouble{kafka_cluster="ill",step="database"}', values: 1x300}
      - {series: 'quota_advisor_trouble{kafka_cluster="ill",step="history"}', values: 1x300}
      - {series: 'quota_advisor_slack_connected{kafka_cluster="ill"}', values: 0x300}
      - {series: 'quota_advisor_writes_in_doubt{kafka_cluster="ill"}', values: 1x300}
      - {series: 'quota_advisor_proposals{kafka_cluster="ill",state="not_binding"}', values: 1x300}
      - {series: 'quota_advisor_changes_total{kafka_cluster="ill",outcome="rolled_back"}', values: 0x295 1x5}
      - {series: 'quota_advisor_paused{kafka_cluster="ill"}', values: 1x300}
      - {series: 'quota_advisor_tenant_quota_use_ratio{kafka_cluster="ill",tenant="etl"}', values: 0.97x300}
    promql_expr_test:
      - expr: count by (alertname, step) (ALERTS{alertstate="firing",kafka_cluster="ill"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="QuotaAdvisorDown"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorCycleStalled"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorCannotWrite",step="database"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorStepFailing",step="history"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorDataStale"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorPlanStale"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorSlackDisconnected"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorWriteInDoubt"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorQuotaDoesNotBind"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorChangeUndone"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorLeftPaused"}', value: 1}
          - {labels: '{alertname="QuotaAdvisorTenantAtQuota"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing",kafka_cluster="empty"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="QuotaAdvisorDataStale"}', value: 1}
    alert_rule_test:
      - alertname: QuotaAdvisorDown
        eval_time: 25h
        exp_alerts:
          - exp_labels: {kafka_cluster: ill, severity: critical}
            exp_annotations:
              summary: The advisor of ill is down.
              description: Open windows and temporary quotas stay in force until it runs again.
