apiVersion: batch/v1
kind: CronJob
metadata:
  name: usage-export
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          initContainers:
            - name: prepare
              command: [sleep, "$seconds"]
          containers:
            - name: export
              command: [sleep, "5"]
