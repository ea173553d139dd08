# docs/monitoring.md has an entry for each alert. The two periods marked "schedule" suit a
# monthly cycle.
groups:
  - name: dpops
    rules:
      # The worst block of a budget that renews is full by design. Its cycles left are a newcomer's.
      - record: budget:dpops_exhausted
        expr: |
          dpops_budget_cycles_left == 0
          or (dpops_budget_used_ratio >= 0.9999 unless dpops_budget_renews == 1)

      - alert: DpopsBudgetLow
        expr: |
          (
            dpops_budget_used_ratio >= 0.8
            or (dpops_budget_used_ratio > 0 and dpops_budget_cycles_left == 1)
          ) unless budget:dpops_exhausted unless dpops_budget_renews == 1
        labels: {severity: warning}
        annotations:
          summary: "The budget {{ $labels.budget }} is {{ $value | humanizePercentage }} used."
          runbook: docs/monitoring.md#dpopsbudgetlow

      - alert: DpopsBudgetExhausted
        expr: budget:dpops_exhausted unless dpops_budget_overdrawn == 1
        labels: {severity: warning}
        annotations:
          summary: "The budget {{ $labels.budget }} cannot pay for another cycle."
          runbook: docs/monitoring.md#dpopsbudgetexhausted

      - alert: DpopsBudgetOverdrawn
        expr: dpops_budget_overdrawn == 1
        labels: {severity: critical}
        annotations:
          summary: "The budget {{ $labels.budget }} is past its limit, and nothing ships."
          runbook: docs/monitoring.md#dpopsbudgetoverdrawn

      - alert: DpopsPeopleLow
        expr: |
          dpops_people_with_room < 1.5 * dpops_people_needed
          and dpops_people_with_room >= dpops_people_needed
        labels: {severity: warning}
        annotations:
          summary: >-
            About {{ $value | printf "%.0f" }} people have room in {{ $labels.project }}, which is
            near the fewest that a cycle needs.
          runbook: docs/monitoring.md#dpopspeoplelow

      - alert: DpopsTooFewPeople
        expr: dpops_people_with_room < dpops_people_needed
        labels: {severity: warning}
        annotations:
          summary: >-
            About {{ $value | printf "%.0f" }} people have room in {{ $labels.project }}, which is
            too few for a cycle.
          runbook: docs/monitoring.md#dpopstoofewpeople

      - alert: DpopsDeliveryRefused
        expr: dpops_blocked{reason="probe"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The probe refused the latest delivery of {{ $labels.project }}."
          runbook: docs/monitoring.md#dpopsdeliveryrefused

      - alert: DpopsLedgerRolledBack
        expr: dpops_ledger_rolled_back == 1
        labels: {severity: critical}
        annotations:
          summary: The ledger is an older copy than its witness has seen, and nothing runs.
          runbook: docs/monitoring.md#dpopsledgerrolledback

      - alert: DpopsAuditFailed
        expr: dpops_audit_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.model }} model of {{ $labels.project }} failed a privacy audit."
          runbook: docs/monitoring.md#dpopsauditfailed

      - alert: DpopsDrift
        # Drift from the previous model's data is answered once a newer model is deployed.
        expr: |
          label_replace(
            dpops_drift{outcome="drift"} == 1
            unless ignoring (outcome)
              dpops_last_success_timestamp_seconds > dpops_drift_timestamp_seconds,
            "of", "data", "", ""
          )
          or label_replace(dpops_attack_auc_rising == 1, "of", "attack's success", "", "")
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.of }} has drifted in {{ $labels.project }}."
          runbook: docs/monitoring.md#dpopsdrift

      - alert: DpopsQualityDrop
        expr: dpops_model_quality_drop > 0 or dpops_blocked{reason="quality"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A model of {{ $labels.project }} is worse than the last, or than the gate allows."
          runbook: docs/monitoring.md#dpopsqualitydrop

      - alert: DpopsApprovalWaiting
        expr: time() - dpops_approval_requested_timestamp_seconds > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A model of {{ $labels.project }} has waited over a day for approval."
          runbook: docs/monitoring.md#dpopsapprovalwaiting

      - alert: DpopsPipelineStale
        # schedule: 35 days is a little more than the time between cycles.
        expr: |
          time() - (dpops_last_success_timestamp_seconds or dpops_project_start_timestamp_seconds)
            > 35 * 86400
          unless ignoring (project) budget:dpops_exhausted
        labels: {severity: warning}
        annotations:
          summary: "The pipeline of {{ $labels.project }} is overdue."
          runbook: docs/monitoring.md#dpopspipelinestale

      - alert: DpopsExporterDown
        expr: |
          up{job="dpops"} == 0
          or (up{job="dpops"} unless dpops_ledger_up == 1)
          or absent(up{job="dpops"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The ledger's metrics cannot be read, so no other dpops alert can fire.
          runbook: docs/monitoring.md#dpopsexporterdown

  - name: dpops-pace
    # This rule reads weeks of samples, so it runs less often.
    interval: 4m
    rules:
      - alert: DpopsBudgetBurningFast
        # schedule: 27 days is a little less than the time between cycles.
        expr: |
          (dpops_budget_used_ratio - min_over_time(dpops_budget_used_ratio[27d]))
            / dpops_budget_cycle_ratio > 1.5
          unless budget:dpops_exhausted
        labels: {severity: warning}
        annotations:
          summary: >-
            The budget {{ $labels.budget }} spent {{ $value | printf "%.1f" }} cycles' worth in
            the time planned for one.
          runbook: docs/monitoring.md#dpopsbudgetburningfast
