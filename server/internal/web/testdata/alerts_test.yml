rule_files: [../../../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'kerf_leader{instance="s1"}', values: '1x10 0x40'}
      - {series: 'kerf_leader{instance="s2"}', values: '0x10 1x10 0x30'}
      - {series: 'kerf_gpus{model="A100",state="busy"}', values: '6x60'}
      - {series: 'kerf_gpus{model="A100",state="offline"}', values: '2x60'}
    promql_expr_test:
      - {eval_time: 15m, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: []}
      - eval_time: 40m
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples:
          - {labels: '{alertname="KerfNoLeader"}', value: 1}
          - {labels: '{alertname="KerfGPUsOffline"}', value: 1}
