rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: A budget that renews is left alone until a newcomer has no room
    interval: 1m
    input_series:
      - {series: 'dpops_budget_renews{budget="full"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="full"}', values: '1'}
      - {series: 'dpops_budget_cycles_left{budget="full"}', values: '4'}
      - {series: 'dpops_budget_renews{budget="nearly"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="nearly"}', values: '0.9'}
      - {series: 'dpops_budget_cycles_left{budget="nearly"}', values: '1'}
      - {series: 'dpops_budget_renews{budget="closed"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="closed"}', values: '1'}
      - {series: 'dpops_budget_cycles_left{budget="closed"}', values: '0'}
      - {series: 'dpops_budget_renews{budget="plain"}', values: '0'}
      - {series: 'dpops_budget_used_ratio{budget="plain"}', values: '0.9'}
      - {series: 'dpops_budget_cycles_left{budget="plain"}', values: '2'}
    alert_rule_test:
      - alertname: DpopsBudgetLow
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: plain}
            exp_annotations:
              summary: The budget plain is 90% used.
              runbook: docs/monitoring.md#dpopsbudgetlow
      - alertname: DpopsBudgetExhausted
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: closed}
            exp_annotations:
              summary: The budget closed cannot pay for another cycle.
              runbook: docs/monitoring.md#dpopsbudgetexhausted

  - name: People with room are plenty, few or too few, and never two of them
    interval: 1m
    input_series:
      - {series: 'dpops_people_with_room{budget="b", project="plenty"}', values: '1500'}
      - {series: 'dpops_people_needed{budget="b", project="plenty"}', values: '1000'}
      - {series: 'dpops_people_with_room{budget="b", project="few"}', values: '1000'}
      - {series: 'dpops_people_needed{budget="b", project="few"}', values: '1000'}
      - {series: 'dpops_people_with_room{budget="b", project="short"}', values: '999'}
      - {series: 'dpops_people_needed{budget="b", project="short"}', values: '1000'}
    alert_rule_test:
      - alertname: DpopsPeopleLow
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: few}
            exp_annotations:
              summary: About 1000 people have room in few, which is near the fewest that a cycle needs.
              runbook: docs/monitoring.md#dpopspeoplelow
      - alertname: DpopsTooFewPeople
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: short}
            exp_annotations:
              summary: About 999 people have room in short, which is too few for a cycle.
              runbook: docs/monitoring.md#dpopstoofewpeople

  - name: A full worst block does not hide a pipeline that has stopped
    interval: 1m
    input_series:
      - {series: 'dpops_budget_renews{budget="b"}', values: '1'}
      - {series: 'dpops_budget_used_ratio{budget="b"}', values: '1'}
      - {series: 'dpops_last_success_timestamp_seconds{budget="b", project="p"}', values: '-4000000'}
    alert_rule_test:
      - alertname: DpopsPipelineStale
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, budget: b, project: p}
            exp_annotations:
              summary: The pipeline of p is overdue.
              runbook: docs/monitoring.md#dpopspipelinestale
