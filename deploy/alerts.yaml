# Prometheus rules for the advisor's own metrics. Test a change with: promtool test rules alerts.test.yaml
groups:
  - name: quota-advisor
    rules:
      - alert: QuotaAdvisorDown
        # It needs no job label, and forgets a retired cluster after a day.
        expr: >-
          max by (kafka_cluster) (max_over_time(quota_advisor_info[1d]))
          unless on (kafka_cluster) quota_advisor_info
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} is down.
          description: Open windows and temporary quotas stay in force until it runs again.

      - alert: QuotaAdvisorCycleStalled
        expr: quota_advisor_cycle_age_seconds > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} has ended no cycle for 15 minutes.
          description: Look at its log, and at the space on its disk.

      - alert: QuotaAdvisorCannotWrite
        expr: quota_advisor_trouble{step=~"cluster|database"} == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} cannot use its {{ $labels.step }}.
          description: No window, expiry or rollback is carried out. `quota-advisor status` gives the cause.

      - alert: QuotaAdvisorStepFailing
        expr: quota_advisor_trouble{step!~"cluster|database"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.step }} step of {{ $labels.kafka_cluster }} is failing.
          description: "`quota-advisor status` gives the cause."

      - alert: QuotaAdvisorDataStale
        # With no usage at all, there is no lag either.
        expr: >-
          max by (kafka_cluster) (quota_advisor_source_lag_seconds) > 1800
          or max by (kafka_cluster) (quota_advisor_info unless on (kafka_cluster) quota_advisor_source_lag_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} has no recent usage.
          description: It makes no cut of its own until there is. Run `quota-advisor check`.

      - alert: QuotaAdvisorPlanStale
        expr: quota_advisor_plan_age_seconds > 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The plan for {{ $labels.kafka_cluster }} is over three hours old.
          description: "`quota-advisor status` gives the cause. Too little memory is a common one."

      - alert: QuotaAdvisorSlackDisconnected
        expr: quota_advisor_slack_connected == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} is cut off from Slack.
          description: Clicks do not arrive. Decide on the command line meanwhile.

      - alert: QuotaAdvisorWriteInDoubt
        expr: quota_advisor_writes_in_doubt > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A write to {{ $labels.kafka_cluster }} has not been read back.
          description: "`quota-advisor audit` shows what was meant."

      - alert: QuotaAdvisorQuotaDoesNotBind
        expr: quota_advisor_proposals{state="not_binding"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A quota that the advisor set on {{ $labels.kafka_cluster }} does not hold its tenant.
          description: "`quota-advisor proposals` names what overrides it."

      - alert: QuotaAdvisorChangeUndone
        expr: increase(quota_advisor_changes_total{outcome=~"failed|rolled_back"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: A change on {{ $labels.kafka_cluster }} ended as {{ $labels.outcome }}.
          description: "`quota-advisor audit --since 1h` says why."

      - alert: QuotaAdvisorLeftPaused
        expr: quota_advisor_paused == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: The advisor of {{ $labels.kafka_cluster }} has been paused for a day.
          description: "`quota-advisor status` says by whom, and `resume` ends it."

      - alert: QuotaAdvisorTenantAtQuota
        expr: quota_advisor_tenant_quota_use_ratio > 0.9
        for: 2h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.tenant }} has been at its {{ $labels.resource }} quota on {{ $labels.kafka_cluster }}
            for two hours.
          description: "`quota-advisor explain` says what it needs."
