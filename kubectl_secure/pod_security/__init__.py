"""The Pod Security Standards, judged without a cluster as kubernetes/pod-security-admission judges them."""
