route:
  receiver: on-call
  group_by: [alertname, budget, project]
  group_wait: 30s
  # Budgets move by the week, and an exhausted one stays so.
  repeat_interval: 4d
  routes:
    - matchers: ['severity="critical"']
      repeat_interval: 4h

receivers:
  - name: on-call
    webhook_configs:
      # Put your own address here. Until then, alerts show only on Alertmanager's page.
      - url: http://on-call.invalid/dpops
