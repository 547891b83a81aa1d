apiVersion: v1
kind: ServiceAccount
metadata:
  name: phaseline-collector
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: phaseline-collector
rules:
  - {apiGroups: [""], resources: [pods, events, nodes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: phaseline-collector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: phaseline-collector}
subjects:
  - {kind: ServiceAccount, name: phaseline-collector}
