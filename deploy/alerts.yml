# Example Prometheus rules. On normal data p-values are uniform, so drift shows without a baseline.
# They expect the scrape job's name to start with gmm.
groups:
  - name: gmm-drift
    rules:
      - alert: GmmTooManyFlags
        expr: |
          sum by (model) (increase(gmm_flagged_rows_total[1h]))
            > 3 * sum by (model) (increase(gmm_expected_flagged_rows_total[1h])) + 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} flags over three times its false-alarm rate"
          description: Post a recent batch to the model's drift route to see what moved.

      - alert: GmmScoresShifted
        expr: |
          abs(
            sum by (model) (increase(gmm_p_value_bucket{le="0.5"}[1h]))
              / sum by (model) (increase(gmm_p_value_count[1h]))
            - 0.5
          ) > 0.2
          and sum by (model) (increase(gmm_p_value_count[1h])) > 500
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The p-values of {{ $labels.model }} are no longer uniform"
          description: Ordinary rows have moved, or an upstream value is stuck.

      - alert: GmmMoreMissingCells
        expr: |
          sum by (model) (rate(gmm_missing_cells_total[1h]))
            / sum by (model) (rate(gmm_scored_cells_total[1h]))
          > 0.05
          + sum by (model) (rate(gmm_missing_cells_total[1d] offset 1d))
            / sum by (model) (rate(gmm_scored_cells_total[1d] offset 1d))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} gets more missing cells than the day before"

  - name: gmm-rollouts
    rules:
      - alert: GmmVersionsHeldBack
        expr: max by (model) (gmm_held_back_versions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Newer versions of {{ $labels.model }} were held back"
          description: GET /v1/models/{{ $labels.model }}/versions says why.

      - alert: GmmLiveVersionOld # set the age to your own period of retraining
        expr: max by (model) (gmm_live_age_seconds) > 30 * 86400
        labels: {severity: info}
        annotations:
          summary: "The live version of {{ $labels.model }} is over 30 days old"

  - name: gmm-service
    rules:
      - alert: GmmScrapeFailing # a scrape that hangs ends like this too, at its timeout
        expr: up{job=~"gmm.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, hangs, or refuses the scraper's key"

      - alert: GmmDown
        expr: absent(up{job=~"gmm.*"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers a scrape, so no other rule can fire

      - alert: GmmScrapeSlow
        expr: scrape_duration_seconds{job=~"gmm.*"} > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 5 s to answer a scrape"

      - alert: GmmRequestsFailing
        expr: |
          sum(rate(gmm_requests_total{status=~"5..|429"}[5m])) / sum(rate(gmm_requests_total[5m]))
            > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail or are turned away

      - alert: GmmScoringSlow
        expr: |
          histogram_quantile(
            0.99,
            sum by (le) (rate(gmm_request_duration_seconds_bucket{route=~".*/(score|infer)"}[5m]))
          ) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One score in a hundred takes over 100 ms

      - alert: GmmCatalogueDown
        expr: gmm_catalogue_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The catalogue does not answer, so only models already loaded can score

      - alert: GmmJobsWaiting
        expr: max(gmm_jobs{status="queued"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The job queue has not been empty for an hour

      - alert: GmmJobFailed
        expr: max(delta(gmm_jobs{status="failed"}[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A training job failed; GET /v1/jobs?status=failed says why
