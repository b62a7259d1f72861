apiVersion: 1
providers:
  - name: saltline
    type: file
    options: {path: /etc/grafana/dashboards}
