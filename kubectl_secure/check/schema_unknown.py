"""What someone meant by a field that its object does not have."""

import functools

from kubectl_secure.objects.api_fields import fields_of
from kubectl_secure.objects.api_values import plain

_PLACES = {
    "V1PodSpec": "the pod's spec",
    "V1PodSecurityContext": "the pod's securityContext",
    "V1Container": "a container",
    "V1SecurityContext": "a container's securityContext",
    "V1Capabilities": "a container's securityContext.capabilities",
    "V1ResourceRequirements": "a container's resources",
    "V1ObjectMeta": "metadata",
}


@functools.lru_cache(maxsize=1024)
def diagnose(model: str, key: str, in_pod: bool) -> tuple[str, str]:
    """The rule that the field breaks, and the remedy."""
    import difflib

    known = {plain(name): name for name in fields_of(model)}
    if plain(key) in known:
        return "unknown-field", f"Spell it {known[plain(key)]}."
    places = [place for other, place in _PLACES.items() if key in fields_of(other)]
    # Names such as `name` and `image` are in so many objects that a match far from the pod's spec means little.
    if places and (model in _PLACES or model == "V1EphemeralContainer" or not in_pod):
        return "misplaced-field", f"It belongs in {' or '.join(places)}."
    if close := difflib.get_close_matches(plain(key), known, n=1, cutoff=0.75):
        return "unknown-field", f"Did you mean {known[close[0]]}?"
    return "unknown-field", "Remove it, or check its indentation."
