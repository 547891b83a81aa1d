apiVersion: apps/v1
kind: Deployment
metadata:
  name: phaseline-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: phaseline-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: phaseline-api}
    spec:
      containers:
        - name: phaseline
          args: [api]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          # Lets the Service drop this pod before its port closes.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
---
apiVersion: v1
kind: Service
metadata:
  name: phaseline
spec:
  selector: {app.kubernetes.io/name: phaseline-api}
  ports:
    - {name: http, port: 8700, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: phaseline-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: phaseline-api}
