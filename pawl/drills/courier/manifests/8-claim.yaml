# Last, because a claim made in the same instant as its volume can wait 15 s to be bound.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ${claim}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  volumeName: ${namespace}-${claim}
  resources:
    requests: {storage: 1Gi}
