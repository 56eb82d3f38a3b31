# For `promtool test rules`. Each case lists all the alerts that fire at its end.
rule_files: [../deploy/alerts.yml]
tests:
  - name: a healthy service is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="gmm", instance="a"}', values: 1x90}
      - {series: 'scrape_duration_seconds{job="gmm", instance="a"}', values: 0.01x90}
      - {series: gmm_catalogue_up, values: 1x90}
      - {series: 'gmm_flagged_rows_total{model="m", version="1"}', values: 0+10x90}
      - {series: 'gmm_expected_flagged_rows_total{model="m", version="1"}', values: 0+10x90}
      - {series: 'gmm_p_value_bucket{model="m", version="1", le="0.5"}', values: 0+500x90}
      - {series: 'gmm_p_value_count{model="m", version="1"}', values: 0+1000x90}
      - {series: 'gmm_requests_total{status="200"}', values: 0+1000x90}
      - {series: 'gmm_held_back_versions{model="m"}', values: 0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 90m, exp_samples: []}

  - name: the service has gone from the scraper's targets
    interval: 1m
    input_series:
      - {series: 'up{job="gmm", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="other", instance="b"}', values: 1x90}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="GmmDown"}', value: 1}]

  - name: one replica's scrapes hang
    interval: 1m
    input_series:
      - {series: 'up{job="gmm", instance="a"}', values: 1x20}
      - {series: 'up{job="gmm", instance="b"}', values: 1 0x20}
      - {series: 'scrape_duration_seconds{job="gmm", instance="b"}', values: 0.01 10x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="GmmScrapeFailing"}', value: 1}
          - {labels: '{alertname="GmmScrapeSlow"}', value: 1}

  - name: a version's first batch is all flagged
    interval: 1m
    input_series:
      - {series: 'up{job="gmm", instance="a"}', values: 1x30}
      - {series: 'gmm_flagged_rows_total{model="m", version="1"}', values: 0 0 500x30}
      - {series: 'gmm_expected_flagged_rows_total{model="m", version="1"}', values: 0 0 5x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="GmmTooManyFlags"}', value: 1}]

  - name: an outage of the catalogue, and a stale model
    interval: 1m
    input_series:
      - {series: 'up{job="gmm", instance="a"}', values: 1x30}
      - {series: gmm_catalogue_up, values: 0x30}
      - {series: 'gmm_requests_total{status="200"}', values: 0+100x30}
      - {series: 'gmm_requests_total{status="503"}', values: 0+5x30}
      - {series: 'gmm_held_back_versions{model="m"}', values: 3x30}
      - {series: 'gmm_live_age_seconds{model="m"}', values: 3000000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="GmmCatalogueDown"}', value: 1}
          - {labels: '{alertname="GmmLiveVersionOld"}', value: 1}
          - {labels: '{alertname="GmmRequestsFailing"}', value: 1}
          - {labels: '{alertname="GmmVersionsHeldBack"}', value: 1}
