apiVersion: v1
kind: ConfigMap
metadata: {name: price-list}
data: {mug: "1250"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: reporter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: list-reader}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [price-list], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reporter-reads}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: list-reader}
subjects: [{kind: ServiceAccount, name: reporter, namespace: "${namespace}"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "0 * * * *"
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: reporter
          volumes: [{name: programs, configMap: {name: programs}}]
          containers:
            - name: report
              image: ${image}
              workingDir: /app
              command: [python, -c, "import web; print(web.price())"]
              env: [{name: PRICES_CONFIGMAP, value: price-list}]
              volumeMounts: [{name: programs, mountPath: /app}]
