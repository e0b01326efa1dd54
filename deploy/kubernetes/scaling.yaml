apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: dialgraph
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: dialgraph}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Pods
      pods:
        metric: {name: dialgraph_live_calls}
        # Half of what a core holds of keypad calls. Spoken calls need a lower figure.
        target: {type: AverageValue, averageValue: "500"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dialgraph
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: dialgraph}
