# A plain Prometheus rule file. With monitoring.alerts the chart wraps it in a PrometheusRule.
groups:
  - name: snug
    rules:
      - alert: SnugRecommenderStalled
        expr: (sum(rate(vpa_recommender_execution_latency_seconds_count{step="total"}[15m])) or vector(0)) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The recommender finishes no pass, so advice is growing old.
          description: Check that its pod runs and is scraped, and read its log.
      - alert: SnugUpdaterStalled
        expr: (sum(rate(vpa_updater_execution_latency_seconds_count{step="total"}[15m])) or vector(0)) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The updater finishes no pass, so running pods keep their size.
          description: Check that its pod runs and is scraped, and read its log.
      - alert: SnugUsageUnavailable
        expr: >-
          sum(rate(vpa_recommender_metric_server_responses{is_error="true"}[10m])) > 0
          unless sum(rate(vpa_recommender_metric_server_responses{is_error="false"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The recommender cannot read usage, and updates are on hold.
          description: The condition UsageAvailable in `kubectl describe vpa` gives the cause.
      - alert: SnugWebhookUnreachable
        expr: max(snug_updater_vpas{reason="WebhookUnreachable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server cannot use the webhook, so new pods are not sized.
          description: The condition RecommendationApplied in `kubectl describe vpa` gives the cause.
      - alert: SnugWebhookErrors
        expr: sum(rate(vpa_admission_controller_admission_latency_seconds_count{status="error",resource="Pod"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook lets pods through unsized after errors.
          description: Its log names their namespaces and the cause.
      - alert: SnugWebhookSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(vpa_admission_controller_admission_latency_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook delays new pods by more than a second.
          description: Check its CPU, and how quickly the API server answers it.
      - alert: SnugRolledBack
        expr: sum by (sign) (increase(snug_updater_rollbacks_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A pod came to harm at a smaller size ({{ $labels.sign }}), and was rolled back."
          description: "`kubectl get events -A --field-selector reason=RolledBack` names it."
      - alert: SnugAdviceBlocked
        expr: max by (reason) (snug_updater_vpas{reason=~"Quota|NodeSize|InvalidSettings|NoEffect|Refused|Unschedulable|ResizeInfeasible|Runaway"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} VPAs are held back by {{ $labels.reason }}."
          description: The condition RecommendationApplied in `kubectl describe vpa` names the way out.
