"""The advised sizes as files for Git: Kustomize patches and Helm values."""
