# It watches only the box office's namespace. It belongs to the platform, so it is not mutated.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: "${namespace}-traefik"}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: traefik}
rules:
  - {apiGroups: [""], resources: [services, secrets, configmaps], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingresses/status], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: traefik}
subjects: [{kind: ServiceAccount, name: traefik, namespace: "${namespace}"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "${namespace}-traefik"}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "${namespace}-traefik"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${namespace}-traefik"}
subjects: [{kind: ServiceAccount, name: traefik, namespace: "${namespace}"}]
---
apiVersion: v1
kind: Service
metadata: {name: traefik}
spec:
  selector: {app.kubernetes.io/name: traefik}
  ports: [{name: web, port: 80, targetPort: web}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: traefik}
  template:
    metadata:
      labels: {app.kubernetes.io/name: traefik}
    spec:
      serviceAccountName: traefik
      terminationGracePeriodSeconds: 2
      containers:
        - name: traefik
          image: localhost/traefik:3.6
          args:
            - --entrypoints.web.address=:8000
            - --entrypoints.traefik.address=:8080
            - --ping
            - --accesslog
            - --global.checknewversion=false
            - --global.sendanonymoususage=false
            - --providers.providersthrottleduration=200ms
            - --providers.kubernetesingress.namespaces=${namespace}
            - --providers.kubernetesingress.ingressendpoint.hostname=edge.invalid
          ports: [{name: web, containerPort: 8000}, {name: admin, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /ping, port: admin}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
