apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: phaseline
resources: [namespace.yaml, servers, collector]
images:
  - {name: phaseline, newName: phaseline, newTag: 0.1.0}
