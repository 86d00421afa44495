# kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agrupa
spec:
  replicas: 2
  selector:
    matchLabels: { app: agrupa }
  template:
    metadata:
      labels: { app: agrupa }
    spec:
      automountServiceAccountToken: false
      # The Service's variables would begin with AGRUPA_, as the settings do.
      enableServiceLinks: false
      # Longer than the preStop pause and a request's deadline together, so that running work can finish.
      terminationGracePeriodSeconds: 320
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agrupa
          # Build the Dockerfile, push the image to your registry, and name it here.
          image: agrupa
          imagePullPolicy: IfNotPresent
          ports:
            - { name: http, containerPort: 8000 }
          env:
            # Without this Secret, no key is asked for:
            # kubectl create secret generic agrupa --from-literal=api-keys=first,second
            - name: AGRUPA_API_KEYS
              valueFrom:
                secretKeyRef: { name: agrupa, key: api-keys, optional: true }
          # The service takes its threads and its memory budget from the limits.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2", memory: 1Gi }
          # On a CPU model other than the build's, a new pod compiles the kernels first. This allows ten minutes.
          startupProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 15
            timeoutSeconds: 5
          lifecycle:
            # Requests keep arriving for a moment after a pod is told to stop.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /var/cache/agrupa }
      volumes:
        - { name: cache, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: agrupa
spec:
  selector: { app: agrupa }
  ports:
    - { name: http, port: 8000, targetPort: http }
