apiVersion: v1
kind: Service
metadata:
  name: dialgraph
  labels: {app: dialgraph}
spec:
  selector: {app: dialgraph}
  ports:
    - {name: http, port: 8765, targetPort: http}
