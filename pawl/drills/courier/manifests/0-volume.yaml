apiVersion: v1
kind: PersistentVolume
metadata:
  name: ${namespace}-${claim}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: ""
  claimRef:
    namespace: ${namespace}
    name: ${claim}
  hostPath:
    path: /mnt/${namespace}/${volume}/db
    type: DirectoryOrCreate
