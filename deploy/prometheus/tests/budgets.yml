rule_files: [../alerts.yml]
evaluation_interval: 1d

tests:
  - name: A budget is low, exhausted or overdrawn, and never two of them
    interval: 1m
    input_series:
      - {series: 'dpops_budget_used_ratio{budget="new"}', values: '0'}
      - {series: 'dpops_budget_cycles_left{budget="new"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="half"}', values: '0.5'}
      - {series: 'dpops_budget_cycles_left{budget="half"}', values: '2'}
      - {series: 'dpops_budget_used_ratio{budget="last"}', values: '0.75'}
      - {series: 'dpops_budget_cycles_left{budget="last"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="nearly"}', values: '0.8'}
      - {series: 'dpops_budget_used_ratio{budget="spent"}', values: '0.9'}
      - {series: 'dpops_budget_cycles_left{budget="spent"}', values: '0'}
      - {series: 'dpops_budget_used_ratio{budget="full"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="past"}', values: '1.2'}
      - {series: 'dpops_budget_cycles_left{budget="past"}', values: '0'}
      - {series: 'dpops_budget_overdrawn{budget="past"}', values: '1'}
    alert_rule_test:
      - alertname: DpopsBudgetLow
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: last}
            exp_annotations:
              summary: The budget last is 75% used.
              runbook: docs/monitoring.md#dpopsbudgetlow
          - exp_labels: {severity: warning, budget: nearly}
            exp_annotations:
              summary: The budget nearly is 80% used.
              runbook: docs/monitoring.md#dpopsbudgetlow
      - alertname: DpopsBudgetExhausted
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: spent}
            exp_annotations:
              summary: The budget spent cannot pay for another cycle.
              runbook: docs/monitoring.md#dpopsbudgetexhausted
          - exp_labels: {severity: warning, budget: full}
            exp_annotations:
              summary: The budget full cannot pay for another cycle.
              runbook: docs/monitoring.md#dpopsbudgetexhausted
      - alertname: DpopsBudgetOverdrawn
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, budget: past}
            exp_annotations:
              summary: The budget past is past its limit, and nothing ships.
              runbook: docs/monitoring.md#dpopsbudgetoverdrawn

  - name: Cycles a week apart burn fast, and cycles four weeks apart do not
    interval: 1d
    input_series:
      - {series: 'dpops_budget_used_ratio{budget="weekly"}', values: '0 0.1x6 0.2x40'}
      - {series: 'dpops_budget_cycle_ratio{budget="weekly"}', values: '0.1x48'}
      - {series: 'dpops_budget_used_ratio{budget="monthly"}', values: '0 0.1x27 0.2x19'}
      - {series: 'dpops_budget_cycle_ratio{budget="monthly"}', values: '0.1x48'}
    alert_rule_test:
      - alertname: DpopsBudgetBurningFast
        eval_time: 7d
        exp_alerts: []
      - alertname: DpopsBudgetBurningFast
        eval_time: 8d
        exp_alerts:
          - exp_labels: {severity: warning, budget: weekly}
            exp_annotations:
              summary: The budget weekly spent 2.0 cycles' worth in the time planned for one.
              runbook: docs/monitoring.md#dpopsbudgetburningfast
      - alertname: DpopsBudgetBurningFast
        eval_time: 29d
        exp_alerts: []
