apiVersion: 1
providers:
  - name: Phaseline
    type: file
    options:
      path: /etc/grafana/dashboards
