# For Kubeflow's training operator. The image needs ringrun, PyTorch and ddp.py.
#
#   kubectl create secret generic ringrun --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f pytorchjob.yaml
#   kubectl logs -f ddp-master-0    # Every rank's output
#
# Tested by running its command on separate hosts with the variables that the operator sets, but
# not on Kubernetes.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: ddp
spec:
  nprocPerNode: "2"  # Or "gpu", for one rank on each
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: your-image
              command: [ringrun, --grace-period, "25", python, ddp.py]  # A pod gets 30 s to end.
              env:
                - name: RINGRUN_SECRET
                  valueFrom:
                    secretKeyRef: {name: ringrun, key: secret}
    Worker:
      replicas: 1
      restartPolicy: Never
      template: *pod
