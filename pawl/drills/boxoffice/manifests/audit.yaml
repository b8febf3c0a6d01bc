apiVersion: v1
kind: ServiceAccount
metadata: {name: auditor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read-programme, namespace: "${namespace}-content"}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [programme-pages]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: auditor, namespace: "${namespace}-content"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-programme}
subjects: [{kind: ServiceAccount, name: auditor, namespace: "${namespace}"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: audit}
spec:
  schedule: "17 4 1 1 *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels: {component: audit}
        spec:
          restartPolicy: Never
          serviceAccountName: auditor
          terminationGracePeriodSeconds: 1
          containers:
            - name: audit
              image: localhost/field/tickets:1
              command: [php, -n, /app/audit.php]
              args:
                - ${namespace}-content
                - programme-pages
                - http://programme.${namespace}-content/programme.json
              resources:
                requests: {cpu: 10m, memory: 16Mi}
                limits: {memory: 96Mi}
