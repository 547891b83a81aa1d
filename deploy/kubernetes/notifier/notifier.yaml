# One replica, since each would send every message. Its volume holds what has been delivered.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: phaseline-notifier
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: phaseline-notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/name: phaseline-notifier}
    spec:
      automountServiceAccountToken: false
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
          args: [notify, --config, /secrets/notify.yaml]
          env:
            - {name: PHASELINE_URL, value: "http://phaseline:8700"}
            - {name: PHASELINE_TOKEN_FILE, value: /secrets/read-token}
            - {name: PHASELINE_LOG_FORMAT, value: json}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: delivered, mountPath: /var/lib/phaseline}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: delivered
          persistentVolumeClaim: {claimName: phaseline-notifier}
        - name: secrets
          secret: {secretName: phaseline-notifier}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: phaseline-notifier
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
