"""What a refusal can be about: the fields of a pod, the words that people use for them, and the remedy."""

import re
from dataclasses import dataclass
from functools import cached_property

from kubectl_secure.podspec.options import flag_usage

CONTAINER = "/spec/containers/0"
_OWN, _SHARED = f"{CONTAINER}/securityContext", "/spec/securityContext"


@dataclass(frozen=True)
class Topic:
    """A text is about it if it names one of `fields`, or else matches `prose` and names no field of the same family."""

    name: str
    fields: tuple[str, ...]
    prose: str
    remedy: str
    flag: str = ""
    family: str = ""
    # For a field whose name is also an everyday word.
    named_by: str = ""

    @cached_property
    def name_pattern(self) -> re.Pattern[str]:
        names = self.named_by or "|".join(field.rpartition("/")[2] for field in self.fields)
        return re.compile(rf"\b(?:{names})s?\b", re.IGNORECASE)

    @cached_property
    def prose_pattern(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.prose or '(?!)'})", re.IGNORECASE)


TOPICS = (
    Topic(
        "nonroot",
        (f"{_OWN}/runAsNonRoot",),
        r"non-? ?root(?! group)|as (?:the )?root(?! group)|root (?:user|containers? (?!file))",
        "set runAsNonRoot: true, with a numeric runAsUser if the image runs as root",
        flag_usage("uid", "N"),
        "identity",
    ),
    Topic(
        "uid",
        (f"{_OWN}/runAsUser",),
        r"uids?\b|user[ -]?ids?\b|(?:as|disallowed|allowed|invalid) user\b|run.as.user",
        "set runAsUser to an allowed, non-zero user",
        f"{flag_usage('uid', 'N')} or {flag_usage('uid', 'image')}",
        "identity",
    ),
    Topic(
        "gid",
        (f"{_OWN}/runAsGroup",),
        r"(?<!supplementary )(?<!supplemental )(?<!fs )(?:gids?\b|group[ -]?ids?\b)"
        r"|(?:as|disallowed|primary|root) group",
        "set runAsGroup to an allowed, non-zero group",
        flag_usage("gid"),
        "identity",
    ),
    Topic(
        "fsGroup",
        (f"{_SHARED}/fsGroup",),
        r"(?:fs|file ?system)[ _-]group",
        "set fsGroup as the rule wants; one that is set regroups the files on writable volumes",
        flag_usage("fs_group"),
        "identity",
    ),
    Topic(
        "groups",
        (f"{_SHARED}/supplementalGroups",),
        r"supplement(?:al|ary)[ _-](?:group|gid)",
        "set supplementalGroups to allowed groups",
        family="identity",
        named_by="supplementalGroup",
    ),
    Topic("groupChange", (f"{_SHARED}/fsGroupChangePolicy",), "", "set fsGroupChangePolicy: OnRootMismatch"),
    Topic(
        "escalation",
        (f"{_OWN}/allowPrivilegeEscalation",),
        r"privileges?[ _-]escalation|escalat\w+ (?:\w+ )?privilege|no.?new.?priv",
        "set allowPrivilegeEscalation: false",
    ),
    Topic("privileged", (f"{_OWN}/privileged",), "", "remove privileged: true", named_by=r"privileged"),
    Topic(
        "drop",
        (f"{_OWN}/capabilities/drop",),
        r"drop(?:s|ped|ping)?\b|unrestricted capabilities(?! \(.{0,200}must not include)",
        "add ALL, and any capability that the rule names, to capabilities.drop",
        named_by=r"capabilities\.\??drop|requiredDropCapabilitie",
    ),
    Topic(
        "add",
        (f"{_OWN}/capabilities/add",),
        r"(?:disallowed|non-default|insecure|dangerous|linux|added|adding|additional) capabilit"
        r"|capabilit\w+ (?:\S+ ){0,3}(?:added|not allowed)|add (?:any )?capabilit",
        "remove the capability from capabilities.add",
        flag_usage("cap_add", ""),
        named_by=r"capabilities\.\??add",
    ),
    Topic(
        "seccomp",
        (f"{_OWN}/seccompProfile/type",),
        "",
        "set seccompProfile.type: RuntimeDefault, or the profile that the rule names",
        flag_usage("seccomp"),
        named_by=r"seccomp\w*",
    ),
    Topic(
        "apparmor",
        (f"{_OWN}/appArmorProfile/type",),
        "",
        "set appArmorProfile.type: RuntimeDefault",
        named_by=r"apparmor\w*",
    ),
    Topic("selinux", (f"{_OWN}/seLinuxOptions",), "", "use allowed seLinuxOptions, or none", named_by=r"selinux\w*"),
    Topic("procMount", (f"{_OWN}/procMount",), r"proc mount", "remove procMount"),
    Topic("sysctls", (f"{_SHARED}/sysctls",), "", "remove the sysctl", named_by="sysctl"),
    Topic("hostProcess", (f"{_OWN}/windowsOptions/hostProcess",), "", "remove windowsOptions.hostProcess"),
    Topic(
        "readOnlyRoot",
        (f"{_OWN}/readOnlyRootFilesystem",),
        r"root ?(?:fs|file ?system)|(?:(?:im)?mutable|writ(?:e)?able|read[ -]?only) (?:container |root )?file ?system"
        r"|read[ -]?only root|file ?systems? (?:\w+ ){0,3}read[ -]?only",
        "set readOnlyRootFilesystem: true, and mount an emptyDir where the program writes",
    ),
    Topic(
        "resources",
        (f"{CONTAINER}/resources",),
        r"cpus?\b|memory\b|ephemeral[ _-]storage|resource (?:limit|request)|limits\b|requests and|qos\b|best-?effort"
        r"|burstable|resources\b",
        "set requests and limits within what the rule allows",
        f"{flag_usage('cpu')} and {flag_usage('memory')}",
        named_by=r"resources\.\??(?:limit|request)",
    ),
    Topic(
        "probes",
        (f"{CONTAINER}/livenessProbe", f"{CONTAINER}/readinessProbe", f"{CONTAINER}/startupProbe"),
        r"probes?\b(?! (?:or lifecycle host|with host))|liveness|readiness|health[ -]?check",
        "add the probe",
    ),
    Topic(
        "probeHost",
        (f"{CONTAINER}/livenessProbe/httpGet/host",),
        r"(?:probe|lifecycle|hook) (?:with )?host",
        "remove `host` from probes and lifecycle hooks",
        named_by=r"httpGet\.host",
    ),
    Topic(
        "pullPolicy", (f"{CONTAINER}/imagePullPolicy",), r"pull[ _-]?polic|always (?:be )?pull", "set imagePullPolicy"
    ),
    Topic("stdin", (f"{CONTAINER}/stdin", f"{CONTAINER}/tty"), r"interactive", "remove stdin and tty"),
    Topic(
        "token",
        ("/spec/automountServiceAccountToken",),
        r"auto-?mount|service[ -]?account tokens?",
        "set automountServiceAccountToken: false",
    ),
    Topic("serviceLinks", ("/spec/enableServiceLinks",), r"service links", "set enableServiceLinks: false"),
    Topic("userNamespace", ("/spec/hostUsers",), r"user namespace", "set hostUsers: false"),
    Topic(
        "deadline",
        ("/spec/activeDeadlineSeconds",),
        r"(?:active )?deadline\b(?! exceeded)|Terminating\b",
        "set activeDeadlineSeconds within what the rule allows",
        "--timeout DURATION",
    ),
    Topic("grace", ("/spec/terminationGracePeriodSeconds",), r"grace period", "change terminationGracePeriodSeconds"),
    Topic(
        "owner",
        ("/metadata/ownerReferences",),
        r"(?:bare|naked|stand-?alone|orphan(?:ed)?|unmanaged|raw) pods?"
        r"|(?:have|has|without) (?:a|an|no) (?:parent|owner\b(?! (?:label|annotation)))"
        r"|(?:by|through|via|to) (?:a |an )?(?:pod |workload )?(?:controller|deployment|replicaset|job)"
        r"|pods? directly|owner ref",
        "create the pod through a Deployment or a Job",
        named_by="ownerReference",
    ),
    Topic(
        "hostNamespaces",
        ("/spec/hostNetwork", "/spec/hostPID", "/spec/hostIPC"),
        r"host(?:'s)?[ -](?:namespace|network|pid|ipc)",
        "remove hostNetwork, hostPID and hostIPC",
    ),
    Topic("hostPort", (f"{CONTAINER}/ports/*/hostPort",), r"host[ -]port", "remove hostPort, and use a Service"),
    Topic(
        "hostPath",
        ("/spec/volumes/*/hostPath",),
        r"host[ -](?:path|mount|director|file ?system)|(?:docker|containerd|cri-o|cri|runtime|unix)[ .]sock",
        "use a claim instead of the hostPath volume",
        flag_usage("mount_words", "pvc:NAME"),
        "volumes",
    ),
    Topic(
        "volumes",
        ("/spec/volumes",),
        r"(?:flex)?volumes?\b",
        "use only the volumes that the rule allows",
        flag_usage("mount_words", ""),
        "volumes",
        named_by="emptyDir|sizeLimit",
    ),
    Topic(
        "env", (f"{CONTAINER}/env",), r"environment variable", "change the variable", flag_usage("env", "NAME=VALUE")
    ),
    Topic("labels", ("/metadata/labels",), r"label(?:l?ed)?\b", "add the label", flag_usage("labels")),
    Topic("annotations", ("/metadata/annotations",), r"annotat", "add the annotation", flag_usage("annotations")),
    Topic(
        "pullSecret",
        ("/spec/imagePullSecrets",),
        r"pull[ -]secret",
        "name a pull secret",
        flag_usage("image_pull_secrets"),
        named_by="imagePullSecret",
    ),
    Topic(
        "image",
        (f"{CONTAINER}/image",),
        r"images?\b(?! pull|:)|registr(?:y|ies)|digest|signature|attestation"
        r"|latest\W? tag|(?:disallowed|mutable) tag|repositor",
        "use an image that the rule allows",
        flag_usage("image"),
        named_by=r"(?:c|container)\.image",
    ),
    Topic(
        "priorityClass",
        ("/spec/priorityClassName",),
        r"priority[ -]?class",
        "name an allowed PriorityClass",
        flag_usage("priority_class"),
    ),
    Topic(
        "serviceAccount",
        ("/spec/serviceAccountName",),
        r"service[ -]?accounts?\b(?![ :]tokens?|:)",
        "use a service account of the workload's own",
        flag_usage("service_account"),
    ),
    Topic("runtimeClass", ("/spec/runtimeClassName",), r"runtime[ -]?class", "name an allowed RuntimeClass"),
    Topic(
        "placement",
        ("/spec/nodeSelector", "/spec/tolerations", "/spec/nodeName"),
        r"node[ -](?:selector|affinity)|toleration",
        "change where the pod asks to run",
    ),
    Topic(
        "namespace",
        ("/metadata/namespace",),
        r"default\W{0,2} namespace|namespace (?:(?:set|equal) to |is )?[`\"\']?default\b",
        "use another namespace",
        "-n NAMESPACE",
        named_by=r"metadata\.namespace",
    ),
)
BY_NAME = {topic.name: topic for topic in TOPICS}
