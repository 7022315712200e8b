"""`k8s`: the manifests of a pipeline, rendered from the chart in `deploy/k8s`."""
