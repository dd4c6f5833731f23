"""The pod that `shell` makes with no flags, for the commands that ask about it."""

from kubectl_secure.config import load_config
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import locate
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.build import DEFAULT_IMAGE, PodRequest, build_pod, new_shell_name
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.session.context import GRACE_SECONDS


def plain_shell(context: str | None, namespace: str, config_file: str | None, image: str | None = None) -> Draft:
    config = load_config(config_file, context, namespace)
    options = PodOptions(image=image).over(config.defaults).over(PodOptions(image=DEFAULT_IMAGE))
    options = config.with_mounts(options)
    return build_pod(PodRequest(new_shell_name(), namespace, options, throwaway=True, grace_seconds=GRACE_SECONDS))


def plain_shell_pod(flags: GlobalFlags, config_file: str | None = None) -> Object:
    """It needs no kubeconfig."""
    context, namespace = locate(flags)
    return plain_shell(context, namespace or "default", config_file).pod
