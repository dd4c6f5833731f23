"""The ExecCredential protocol (client-go, pkg/apis/clientauthentication). The fast path imports this."""

import json
import os
import time

from kubectl_secure.exec_credential import EXEC_INFO, V1, V1BETA1

API_VERSIONS = {"v1": V1, "v1beta1": V1BETA1}


class ExecRequest:
    """What the caller put in KUBERNETES_EXEC_INFO. Raises ValueError for what cannot be understood."""

    def __init__(self) -> None:
        request = json.loads(os.environ.get(EXEC_INFO) or "{}")
        if not isinstance(request, dict):
            raise ValueError("it is not an ExecCredential")
        spec = request.get("spec") or {}
        if not isinstance(spec, dict) or not isinstance(spec.get("cluster") or {}, dict):
            raise ValueError("it is not an ExecCredential")
        self.api_version: str | None = request.get("apiVersion")
        if self.api_version not in (None, V1, V1BETA1):
            raise ValueError(f"{self.api_version} is not supported; set the stanza's apiVersion to {V1BETA1} or {V1}")
        # Several clients do not set the variable.
        self.is_given = bool(request)
        self.interactive = spec.get("interactive") is True
        self.cluster: dict[str, object] = spec.get("cluster") or {}

    def response(self, status: dict[str, str], expires: float, default_version: str | None) -> str:
        """Empty keys are left out, since to some clients an empty token hides the certificate."""
        status = {key: value for key, value in status.items() if value}
        status["expirationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(expires)))
        api_version = self.api_version or default_version or V1BETA1
        return json.dumps({"kind": "ExecCredential", "apiVersion": api_version, "status": status}) + "\n"
