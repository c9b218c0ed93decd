# A Flink session cluster with Beam's job server. Each task manager has corpusmill's workers beside it.
# It needs a secret named corpusmill-store, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: v1
kind: ConfigMap
metadata:
  name: flink
data:
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: flink-jobmanager
    jobmanager.memory.process.size: 2g
    blob.server.port: 6124
    taskmanager.memory.process.size: 4g
    taskmanager.numberOfTaskSlots: 4
    taskmanager.network.sort-shuffle.min-buffers: 64
    jobmanager.execution.failover-strategy: full
    restart-strategy.type: fixed-delay
    restart-strategy.fixed-delay.attempts: 3
    restart-strategy.fixed-delay.delay: 15s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-jobmanager
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: corpusmill, role: jobmanager}
  template:
    metadata:
      labels: {app: corpusmill, role: jobmanager}
    spec:
      containers:
        - name: jobmanager
          image: flink:1.20-java17
          args: [jobmanager]
          envFrom:
            - configMapRef: {name: flink}
          readinessProbe:
            tcpSocket: {port: 6123}
          resources:
            requests: {cpu: "1", memory: 2Gi}
        - name: job-server
          image: apache/beam_flink1.20_job_server:2.78.0
          args: ["--flink-master=localhost:8081"]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: flink-jobmanager
spec:
  selector: {app: corpusmill, role: jobmanager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blobs, port: 6124}
    - {name: rest, port: 8081}
    - {name: artifacts, port: 8098}
    - {name: jobs, port: 8099}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flink-taskmanager
spec:
  replicas: 2
  selector:
    matchLabels: {app: corpusmill, role: taskmanager}
  template:
    metadata:
      labels: {app: corpusmill, role: taskmanager}
    spec:
      containers:
        - name: taskmanager
          image: flink:1.20-java17
          args: [taskmanager]
          envFrom:
            - configMapRef: {name: flink}
          resources:
            requests: {cpu: "1", memory: 4Gi}
        - name: workers
          image: registry.example.com/corpusmill:0.1.0
          args: [--worker_pool]
          envFrom:
            - secretRef: {name: corpusmill-store}
          readinessProbe:
            tcpSocket: {port: 50000}
          resources:
            requests: {cpu: "4", memory: 8Gi}
---
# Flink, the job server and the worker pool run the code of anyone who can connect to them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: corpusmill
spec:
  podSelector:
    matchLabels: {app: corpusmill}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: corpusmill}
