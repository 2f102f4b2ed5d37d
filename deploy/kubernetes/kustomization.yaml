apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
resources:
  - service.yaml
  - statefulset.yaml
labels:
  - pairs:
      app.kubernetes.io/name: promgrid
    includeSelectors: true
images:
  # Name the image that you have built from ../Dockerfile and pushed.
  - name: promgrid
    newName: registry.example/promgrid
    newTag: latest
configMapGenerator:
  # Its name ends in a hash, so a change restarts the pod.
  - name: promgrid
    files:
      - promgrid.yml
