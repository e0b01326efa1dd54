resources: [deployment.yaml, service.yaml, scaling.yaml]
images:
  - name: dialgraph
    newName: registry.example.com/dialgraph
    newTag: latest
