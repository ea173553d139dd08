rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: The exporter dies, or cannot read the ledger, for five minutes
    interval: 1m
    input_series:
      - {series: 'up{job="dpops", instance="dead"}', values: '1 0x9'}
      - {series: 'dpops_ledger_up{job="dpops", instance="dead"}', values: '1 stale'}
      - {series: 'up{job="dpops", instance="blind"}', values: '1x10'}
      - {series: 'dpops_ledger_up{job="dpops", instance="blind"}', values: '1 0x9'}
      - {series: 'up{job="dpops", instance="restarted"}', values: '1 0 1x8'}
      - {series: 'dpops_ledger_up{job="dpops", instance="restarted"}', values: '1 stale 1x8'}
    alert_rule_test:
      - alertname: DpopsExporterDown
        eval_time: 5m
        exp_alerts: []
      - alertname: DpopsExporterDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: dpops, instance: dead}
            exp_annotations:
              summary: The ledger's metrics cannot be read, so no other dpops alert can fire.
              runbook: docs/monitoring.md#dpopsexporterdown
          - exp_labels: {severity: critical, job: dpops, instance: blind}
            exp_annotations:
              summary: The ledger's metrics cannot be read, so no other dpops alert can fire.
              runbook: docs/monitoring.md#dpopsexporterdown

  - name: Nothing is scraped at all
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: DpopsExporterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: dpops}
            exp_annotations:
              summary: The ledger's metrics cannot be read, so no other dpops alert can fire.
              runbook: docs/monitoring.md#dpopsexporterdown

  - name: A ledger that was rolled back alerts at once
    interval: 1m
    input_series:
      - {series: 'dpops_ledger_rolled_back{job="dpops"}', values: '1'}
    alert_rule_test:
      - alertname: DpopsLedgerRolledBack
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, job: dpops}
            exp_annotations:
              summary: The ledger is an older copy than its witness has seen, and nothing runs.
              runbook: docs/monitoring.md#dpopsledgerrolledback
