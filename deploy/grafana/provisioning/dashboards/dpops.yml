apiVersion: 1
providers:
  - name: dpops
    type: file
    options:
      path: /etc/grafana/dashboards
