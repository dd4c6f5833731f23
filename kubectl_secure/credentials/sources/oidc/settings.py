"""What the flags of `credential oidc` say."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kubectl_secure.errors import UsageError

PERSONAL_GRANTS = ("auto", "authcode", "authcode-keyboard", "device-code")
# OpenID Connect's own. They make a token valid nowhere else, and Keycloak and Entra add them unasked.
STANDARD_SCOPES = {"openid", "profile", "email", "address", "phone", "offline_access"}
MACHINE_GRANTS = ("client-credentials", "token-exchange")
TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
_LARGEST_SECRET = 2**18


@dataclass(frozen=True)
class Secret:
    """Given outright, in a file or in a variable. It is read once, since the file may be a pipe."""

    flag: str
    text: str = field(default="", repr=False)
    file: str = ""
    variable: str = ""

    def __bool__(self) -> bool:
        return bool(self.text or self.file or self.variable)

    @cached_property
    def value(self) -> str:
        # Neither the path nor the name is repeated: a slip puts the secret itself there.
        if not (self.file or self.variable):
            return self.text
        try:
            found = self._read().decode().strip()
        except OSError as error:
            raise UsageError(f"cannot read the file of {self.flag}-file: {error.strerror}") from error
        except UnicodeError:
            raise UsageError(f"{self._place} does not hold text") from None
        if not found:
            raise UsageError(f"{self._place} is empty{'' if self.file else ' or unset'}")
        return found

    @property
    def _place(self) -> str:
        return f"the file of {self.flag}-file" if self.file else f"the variable of {self.flag}-env"

    def _read(self) -> bytes:
        if not self.file:
            return os.fsencode(os.environ.get(self.variable, ""))
        with open(self.file, "rb") as file:
            return file.read(_LARGEST_SECRET)


@dataclass(frozen=True)
class Connection:
    ca_files: tuple[str, ...]
    ca_data: tuple[str, ...]
    insecure: bool
    proxy_url: str | None = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Login:
    """How a person is reached."""

    addresses: tuple[tuple[str, int], ...]
    redirect_url: str
    redirect_host: str
    certificate: str
    key: str
    afterwards: str
    open_browser: bool
    browser_command: str
    timeout: float


@dataclass(frozen=True)
class Settings:
    issuer: str
    client_id: str
    client_secret: Secret
    grant: str
    scopes: tuple[str, ...]
    use_access_token: bool
    extra_params: Mapping[str, str] = field(repr=False)
    subject_token: Secret
    subject_token_type: str
    audience: str
    # kubelogin's --token-cache-dir, which is how its users keep two accounts apart.
    compartment: str
    connection: Connection
    login: Login

    @property
    def login_scopes(self) -> list[str]:
        return list(dict.fromkeys(["openid", *self.scopes]))
