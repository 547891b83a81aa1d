# A dataflow engine that gets traffic only while Phaseline finds its pipelines ready.
# A StatefulSet, so that a replaced pod keeps its name and its history.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: engine
spec:
  replicas: 2
  serviceName: engine
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: engine}
  template:
    metadata:
      labels: {app.kubernetes.io/name: engine}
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
        # Yours, with its admin server on 127.0.0.1:8080.
        - name: engine
          image: your-engine
          ports:
            - {name: otlp, containerPort: 4317}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        # In the pod, since through the Service it could never see an unready engine recover.
        # A pod is ready only when all its containers are, so the probe can be here, where there is Python.
        - name: phaseline
          image: phaseline
          args: [collect, otap, "$(POD_NAME)=http://127.0.0.1:8080"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: PHASELINE_URL, value: "http://phaseline.phaseline:8700"}
            - {name: PHASELINE_TOKEN_FILE, value: /secrets/token}
            - {name: VERDICT_URL, value: "$(PHASELINE_URL)/api/v1/readyz?engine=$(POD_NAME)"}
            - {name: VERDICT_FILE, value: /var/lib/phaseline/verdict}
          readinessProbe:
            exec: {command: [python, /probe/verdict_probe.py]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/phaseline}
            - {name: probe, mountPath: /probe, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: probe
          configMap: {name: verdict-probe}
        - name: secrets
          secret: {secretName: phaseline-client}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: engine
spec:
  selector: {app.kubernetes.io/name: engine}
  ports:
    - {name: otlp, port: 4317, targetPort: otlp}
