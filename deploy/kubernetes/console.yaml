apiVersion: apps/v1
kind: Deployment
metadata:
  name: saltline-console
spec:
  replicas: 1
  selector:
    matchLabels: {app: saltline-console}
  template:
    metadata:
      labels: {app: saltline-console}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8090"}
    spec:
      # Service links would set SALTLINE_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: console
          image: saltline
          command: [saltline, console, --config, /etc/saltline/saltline.yaml]
          ports:
            - {name: http, containerPort: 8090}
          env:
            - name: SALTLINE_CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: {name: saltline, key: clickhouse-password}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/saltline, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: saltline}
---
apiVersion: v1
kind: Service
metadata:
  name: saltline-console
spec:
  selector: {app: saltline-console}
  ports:
    - {name: http, port: 8090, targetPort: http}
