# What workers and API replicas have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  progressDeadlineSeconds: 1200
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8700"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      # Otherwise the Service named phaseline would put a tcp:// address in PHASELINE_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: phaseline
          image: phaseline
          envFrom:
            - configMapRef: {name: phaseline}
          ports:
            - {name: http, containerPort: 8700}
          # A start reads history or the changelog first, and gets a quarter of an hour for it.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: phaseline}
        - name: tmp
          emptyDir: {}
