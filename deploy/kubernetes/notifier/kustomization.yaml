apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: phaseline
resources: [notifier.yaml]
images:
  - {name: phaseline, newName: phaseline, newTag: 0.1.0}
