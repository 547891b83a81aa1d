# It has no port, and so no probes. Its silence shows in /api/v1/sources, and as a finding.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: phaseline-collector
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: phaseline-collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: phaseline-collector}
    spec:
      serviceAccountName: phaseline-collector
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
          args: [collect, kubernetes, --cluster, default]
          env:
            - {name: PHASELINE_URL, value: "http://phaseline:8700"}
            - {name: PHASELINE_TOKEN_FILE, value: /secrets/token}
            - {name: PHASELINE_LOG_FORMAT, value: json}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: position, mountPath: /var/lib/phaseline}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: position
          persistentVolumeClaim: {claimName: phaseline-collector}
        - name: secrets
          secret: {secretName: phaseline-client}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: phaseline-collector
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
