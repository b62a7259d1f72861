apiVersion: apps/v1
kind: Deployment
metadata:
  name: saltline-ingest
spec:
  replicas: 2
  selector:
    matchLabels: {app: saltline-ingest}
  template:
    metadata:
      labels: {app: saltline-ingest}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8081"}
    spec:
      # Service links would set SALTLINE_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: saltline-ingest}
      containers:
        - name: ingest
          image: saltline
          command: [ingest, run, --config, /etc/saltline/saltline.yaml]
          ports:
            - {name: http, containerPort: 8081}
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
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/saltline, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: saltline}
