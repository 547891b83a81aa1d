apiVersion: apps/v1
kind: Deployment
metadata:
  name: phaseline-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: phaseline-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: phaseline-worker}
    spec:
      containers:
        - name: phaseline
          args: [worker]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
