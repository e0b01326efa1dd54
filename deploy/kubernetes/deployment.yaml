apiVersion: apps/v1
kind: Deployment
metadata:
  name: dialgraph
spec:
  selector:
    matchLabels: {app: dialgraph}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app: dialgraph}
    spec:
      terminationGracePeriodSeconds: 720  # Longer than --drain-seconds.
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would set DIALGRAPH_PORT.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: dialgraph
          args: [serve, /graphs]
          ports:
            - {name: http, containerPort: 8765}
          envFrom:
            - secretRef: {name: dialgraph}
          volumeMounts:
            - {name: graphs, mountPath: /graphs, readOnly: true}
          # No CPU limit, since a throttled worker stalls every call that it has.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 1
          lifecycle:
            # Calls keep coming until the ingress hears that the pod is going.
            preStop:
              exec: {command: [sleep, "10"]}
      volumes:
        - name: graphs
          configMap: {name: dialgraph-graphs}
