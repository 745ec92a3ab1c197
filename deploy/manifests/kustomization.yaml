apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - namespace.yaml
  - snug.yaml
images:
  # Set these to the image that you have built.
  - name: snug
    newName: snug
    newTag: 0.1.0
