"""Names from the ExecCredential protocol, which we speak both as a client and as a plugin. It imports nothing."""

EXEC_INFO = "KUBERNETES_EXEC_INFO"
V1 = "client.authentication.k8s.io/v1"
V1BETA1 = "client.authentication.k8s.io/v1beta1"
