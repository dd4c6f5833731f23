"""Whether a child kubectl, given the same flags, would be the same user on the same server."""

from kubectl_secure.kubeconfig.resolve import Target


def ignored_by_kubectl(target: Target) -> str | None:
    """A flag that we honour and kubectl would drop or refuse. While there is one, hand kubectl no work."""
    flags, user = target.flags, target.identity.entry
    overruled = []
    if user.text("client-certificate") or user.text("client-certificate-data"):
        overruled += [] if target.identity.key_pair else ["--token", "--username"]
    # kubectl 1.34 takes a flag beside embedded data for a conflict.
    overruled += [f"--{key}" for key in ("client-certificate", "client-key") if user.text(f"{key}-data")]
    if user.text("tokenFile"):
        overruled.append("--token")
    if flags.insecure_skip_tls_verify is False and target.cluster.boolean("insecure-skip-tls-verify"):
        overruled.append("--insecure-skip-tls-verify")
    if "@" in (flags.server or target.cluster.text("server")).split("://")[-1].split("/")[0]:
        overruled += ["--token", "--username", "--user"]
    given = [argument.partition("=")[0] for argument in flags.as_arguments()]
    if target.in_pod:
        # Any other flag is either dropped or sends kubectl to localhost:8080.
        understood = ("--kubeconfig", "--kuberc", "--namespace", "--token", "--certificate-authority")
        overruled += [name for name in given if name not in understood]
    return next((name for name in given if name in overruled), None)
