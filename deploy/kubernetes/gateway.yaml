apiVersion: apps/v1
kind: Deployment
metadata:
  name: saltline-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: saltline-gateway}
  template:
    metadata:
      labels: {app: saltline-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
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
            matchLabels: {app: saltline-gateway}
      containers:
        - name: gateway
          image: saltline
          command: [producer, serve, --config, /etc/saltline/saltline.yaml]
          env:
            # For the scrape above. Remove it if the Service is exposed outside the cluster.
            - {name: SALTLINE_GATEWAY_PUBLIC_METRICS, value: "true"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: mqtt, containerPort: 1883}
          lifecycle:
            # Serve on until the Service has stopped sending connections here.
            preStop:
              sleep: {seconds: 5}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 256Mi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: saltline-gateway
spec:
  selector: {app: saltline-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: mqtt, port: 1883, targetPort: mqtt}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: saltline-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: saltline-gateway}
