apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [engine.yaml]
configMapGenerator:
  - name: verdict-probe
    files: [verdict_probe.py]
images:
  - {name: phaseline, newName: phaseline, newTag: 0.1.0}
  - {name: your-engine, newName: your-engine, newTag: "1.0"}
