"""The ExecCredential protocol (client-go, pkg/apis/clientauthentication)."""

import json
import os
import time

from kubectl_secure.exec_credential import EXEC_INFO, V1, V1BETA1


class Request:
    """What the caller said. Several clients say nothing. Raises ValueError for what cannot be understood."""

    def __init__(self) -> None:
        info = json.loads(os.environ.get(EXEC_INFO) or "{}")
        spec = info.get("spec") or {} if isinstance(info, dict) else None
        if not isinstance(spec, dict) or not isinstance(spec.get("cluster") or {}, dict):
            raise ValueError("it is not an ExecCredential")
        self.version: str | None = info.get("apiVersion")
        if self.version not in (None, V1, V1BETA1):
            raise ValueError(f"{self.version} is not supported; set the stanza's apiVersion to {V1BETA1} or {V1}")
        self.stated = bool(info)
        self.interactive = spec.get("interactive") is True
        self.cluster: dict[str, object] = spec.get("cluster") or {}

    def answer(self, status: dict[str, str], expires: float, pinned_version: str | None) -> str:
        """Empty keys are left out, since to some clients an empty token hides the certificate."""
        status = {key: value for key, value in status.items() if value}
        status["expirationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(int(expires)))
        version = self.version or pinned_version or V1BETA1
        return json.dumps({"kind": "ExecCredential", "apiVersion": version, "status": status}) + "\n"
