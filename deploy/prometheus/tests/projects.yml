rule_files: [../alerts.yml]
evaluation_interval: 1d

tests:
  - name: A failed audit
    interval: 1m
    input_series:
      - {series: 'dpops_audit_failed{budget="b", project="p", model="newest"}', values: '1'}
      - {series: 'dpops_audit_failed{budget="b", project="p", model="serving"}', values: '0'}
    alert_rule_test:
      - alertname: DpopsAuditFailed
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, budget: b, project: p, model: newest}
            exp_annotations:
              summary: The newest model of p failed a privacy audit.
              runbook: docs/monitoring.md#dpopsauditfailed

  - name: Drift fires until a newer model is deployed
    interval: 1m
    input_series:
      - {series: 'dpops_drift{budget="b", project="moved", outcome="drift"}', values: '1'}
      - {series: 'dpops_drift_timestamp_seconds{budget="b", project="moved"}', values: '-10'}
      - {series: 'dpops_last_success_timestamp_seconds{budget="b", project="moved"}', values: '-20'}
      - {series: 'dpops_drift{budget="b", project="retrained", outcome="drift"}', values: '1'}
      - {series: 'dpops_drift_timestamp_seconds{budget="b", project="retrained"}', values: '-10'}
      - {series: 'dpops_last_success_timestamp_seconds{budget="b", project="retrained"}', values: '-5'}
      - {series: 'dpops_drift{budget="b", project="few", outcome="drift"}', values: '0'}
      - {series: 'dpops_drift{budget="b", project="few", outcome="too_little_data"}', values: '1'}
      - {series: 'dpops_attack_auc_rising{budget="b", project="moved"}', values: '1'}
      - {series: 'dpops_attack_auc_rising{budget="b", project="few"}', values: '0'}
    alert_rule_test:
      - alertname: DpopsDrift
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: moved, outcome: drift, of: data}
            exp_annotations:
              summary: The data has drifted in moved.
              runbook: docs/monitoring.md#dpopsdrift
          - exp_labels: {severity: warning, budget: b, project: moved, of: attack's success}
            exp_annotations:
              summary: The attack's success has drifted in moved.
              runbook: docs/monitoring.md#dpopsdrift

  - name: Quality falls, or misses the gate
    interval: 1m
    input_series:
      - {series: 'dpops_model_quality_drop{budget="b", project="worse", figure="auc"}', values: '0.02'}
      - {series: 'dpops_model_quality_drop{budget="b", project="same", figure="auc"}', values: '0'}
      - {series: 'dpops_blocked{budget="b", project="poor", reason="quality"}', values: '1'}
      - {series: 'dpops_blocked{budget="b", project="same", reason="approval"}', values: '1'}
    alert_rule_test:
      - alertname: DpopsQualityDrop
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: worse, figure: auc}
            exp_annotations:
              summary: A model of worse is worse than the last, or than the gate allows.
              runbook: docs/monitoring.md#dpopsqualitydrop
          - exp_labels: {severity: warning, budget: b, project: poor, reason: quality}
            exp_annotations:
              summary: A model of poor is worse than the last, or than the gate allows.
              runbook: docs/monitoring.md#dpopsqualitydrop

  - name: An approval waits for over a day
    interval: 1d
    input_series:
      - {series: 'dpops_approval_requested_timestamp_seconds{budget="b", project="p"}', values: '0 0 0 stale'}
    alert_rule_test:
      - alertname: DpopsApprovalWaiting
        eval_time: 1d
        exp_alerts: []
      - alertname: DpopsApprovalWaiting
        eval_time: 2d
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: p}
            exp_annotations:
              summary: A model of p has waited over a day for approval.
              runbook: docs/monitoring.md#dpopsapprovalwaiting
      - alertname: DpopsApprovalWaiting
        eval_time: 3d
        exp_alerts: []

  - name: A pipeline that stops or never starts is stale, unless its budget is spent
    interval: 1d
    input_series:
      - {series: 'dpops_project_start_timestamp_seconds{budget="b", project="never"}', values: '0x36'}
      - {series: 'dpops_project_start_timestamp_seconds{budget="b", project="stopped"}', values: '0x36'}
      - {series: 'dpops_project_start_timestamp_seconds{budget="b", project="running"}', values: '0x36'}
      - {series: 'dpops_last_success_timestamp_seconds{budget="b", project="stopped"}', values: '60x36'}
      - {series: 'dpops_last_success_timestamp_seconds{budget="b", project="running"}', values: '0x29 2592000x6'}
      - {series: 'dpops_project_start_timestamp_seconds{budget="spent", project="done"}', values: '0x36'}
      - {series: 'dpops_budget_cycles_left{budget="spent"}', values: '0x36'}
    alert_rule_test:
      - alertname: DpopsPipelineStale
        eval_time: 35d
        exp_alerts: []
      - alertname: DpopsPipelineStale
        eval_time: 36d
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: never}
            exp_annotations:
              summary: The pipeline of never is overdue.
              runbook: docs/monitoring.md#dpopspipelinestale
          - exp_labels: {severity: warning, budget: b, project: stopped}
            exp_annotations:
              summary: The pipeline of stopped is overdue.
              runbook: docs/monitoring.md#dpopspipelinestale

  - name: A delivery that the probe refused is told from a model that the gate blocked
    interval: 1m
    input_series:
      - {series: 'dpops_blocked{budget="b", project="refused", reason="probe"}', values: '1'}
      - {series: 'dpops_blocked{budget="b", project="poor", reason="quality"}', values: '1'}
    alert_rule_test:
      - alertname: DpopsDeliveryRefused
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: refused, reason: probe}
            exp_annotations:
              summary: The probe refused the latest delivery of refused.
              runbook: docs/monitoring.md#dpopsdeliveryrefused
