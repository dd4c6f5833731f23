"""Fields that name something which only the user may choose: the image, a service account, a class, a secret.

No repair changes one. A value is sent in a dry-run only to confirm the advice, and to find the next refusal.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from kubectl_secure.refusals.examples import example_matching
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.entries import PLACEHOLDER
from kubectl_secure.repair.fields.field import Basis, Candidate, Field, Guessing, Question

_MAX_NAMES = 4
_OBJECT_NAME = re.compile(r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?")
_REGISTRY = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,}(?:/[\w./-]*)?|[\w./-]+/")
_DIGEST = "@sha256:" + "0" * 64


class Reference(NamedTuple):
    """What is sent, and what the advice shows in its place."""

    sent: str
    shown: str


def _names(question: Question, existing: Sequence[str] = (), *, must_exist: bool = True) -> Iterator[Candidate]:
    """A class or an account must exist for the server to admit the pod, so a placeholder will not do for one."""
    if question.asks(Relation.ABSENT):
        yield Candidate(None, Basis.DEFAULT)
    stated = question.strings(Relation.EQUAL)
    yield from (Candidate(Reference(name, name), Basis.STATED) for name in stated[:_MAX_NAMES])
    if not must_exist:
        yield Candidate(Reference(PLACEHOLDER, "NAME"), Basis.DEFAULT)
    words = [word for word in question.refusal.words if not word.exempts and _OBJECT_NAME.fullmatch(word.text)]
    # For a field that the rule does not name, an everyday word is too wild a guess.
    words = [word for word in words if question.own or word.text in existing or not word.is_plain]
    words.sort(key=lambda word: (word.text not in existing, not (word.quoted or word.is_value), word.is_plain))
    in_text = [word.text for word in words if word.text not in stated and (word.text in existing or not existing)]
    yield from (Candidate(Reference(name, name), Basis.DEFAULT) for name in list(dict.fromkeys(in_text))[:_MAX_NAMES])
    # Any account would do for the dry-run, and we cannot know that it is the user's to take.
    prefixes = tuple(question.strings(Relation.STARTS_WITH) + [word.text for word in question.refusal.words])
    for name in sorted(existing, key=lambda name: not name.startswith(prefixes))[:_MAX_NAMES]:
        yield Candidate(Reference(name, "NAME"), Basis.DEFAULT)


def _classes(plural: str, usual: tuple[str, ...], question: Question) -> Iterator[Candidate]:
    """Few users may list these. One that most clusters have still gets past a rule that wants any."""
    existing = question.facts.classes(plural)
    yield from islice(_names(question, existing), _MAX_NAMES + 1)
    if question.own and not existing:
        yield from (Candidate(Reference(name, "NAME"), Basis.DEFAULT) for name in usual)


def _image_candidates(question: Question) -> Iterator[Candidate]:
    yield from (
        Candidate(Reference(each, each), Basis.STATED) for each in question.strings(Relation.EQUAL)[:_MAX_NAMES]
    )
    image = str(question.draft.main.get("image"))
    name = image.rpartition("/")[2]
    words = [
        word.text
        for word in question.refusal.words
        if _REGISTRY.fullmatch(word.text) and not word.exempts and word.text not in image
    ]
    patterns = [example_matching(pattern, "1234abcd") for pattern in question.strings(Relation.MATCHES)]
    prefixes = dict.fromkeys(
        [*(each.rstrip(":") for each in question.strings(Relation.STARTS_WITH)), *patterns, *words]
    )
    for prefix in list(prefixes)[:_MAX_NAMES]:
        registry = prefix.rstrip("/")
        if "/" in registry and registry == prefix:
            # It may be one image's repository, as well as the start of many.
            yield Candidate(
                Reference(f"{prefix}:1.2.3", "IMAGE" if prefix in patterns else f"{prefix}:TAG"), Basis.DEFAULT
            )
        shown = "IMAGE" if prefix in patterns else f"{registry}/IMAGE"
        yield Candidate(Reference(f"{registry}/{name}", shown), Basis.DEFAULT)
    if not question.own:
        return
    repository = image.removesuffix(name) + re.split("[:@]", name)[0]
    yield Candidate(Reference(f"{repository}:1.2.3", "IMAGE:VERSION"))
    yield Candidate(Reference(repository + _DIGEST, "IMAGE@sha256:DIGEST"))


def _set(name: str, editor: Editor, reference: Reference | None) -> None:
    editor.set_on_pod(("spec", name), reference and reference.sent)


def _write_image(editor: Editor, image: Reference) -> None:
    editor.draft.main["image"] = image.sent


def _write_pull_secret(editor: Editor, secret: Reference | None) -> None:
    editor.set_on_pod(("spec", "imagePullSecrets"), secret and [{"name": secret.sent}])


def _shown(reference: Reference | None) -> str | None:
    return reference.shown if reference else None


IMAGE = Field(
    paths=(f"{CONTAINER}/image",),
    spelt=r"(?:c|container)\.image",
    words=r"image(?!:)|registr(?:y|ie)|digest|signature|attestation|latest\W? tag|(?:disallowed|mutable) tag"
    r"|repositor\w+|[\w-]+(?:\.[\w-]+)+/[\w./-]+:\w[\w.-]*",
    remedy="use an image that the rule allows",
    candidates=_image_candidates,
    write=_write_image,
    in_ephemeral=True,
    guessing=Guessing.AS_ADVICE,
    option="image",
    flag_value=_shown,
)
PULL_SECRET = Field(
    paths=("/spec/imagePullSecrets",),
    spelt="imagePullSecret",
    words=r"(?:image )?pull[ -]secret",
    hides=(f"{CONTAINER}/image",),
    remedy="name a pull secret",
    removal="remove the pull secret",
    candidates=lambda question: _names(question, must_exist=False),
    write=_write_pull_secret,
    guessing=Guessing.AS_ADVICE,
    option="image_pull_secrets",
    flag_value=_shown,
)
SERVICE_ACCOUNT = Field(
    paths=("/spec/serviceAccountName",),
    words=r"service[ -]?account(?!s?:)",
    remedy="use a service account of the workload's own",
    candidates=lambda question: _names(question, question.facts.service_accounts()),
    write=lambda editor, account: _set("serviceAccountName", editor, account),
    guessing=Guessing.AS_ADVICE,
    option="service_account",
    flag_value=_shown,
)
PRIORITY_CLASS = Field(
    paths=("/spec/priorityClassName",),
    words=r"priority[ -]?class(?:es)?",
    remedy="name an allowed PriorityClass",
    removal="remove priorityClassName",
    candidates=partial(_classes, "priorityclasses", ("system-cluster-critical",)),
    write=lambda editor, name: _set("priorityClassName", editor, name),
    guessing=Guessing.AS_ADVICE,
    option="priority_class",
    flag_value=_shown,
)
RUNTIME_CLASS = Field(
    paths=("/spec/runtimeClassName",),
    words=r"runtime[ -]?class(?:es)?|gvisor|kata|sandbox(?:ed)? runtime",
    remedy="name an allowed RuntimeClass",
    removal="remove runtimeClassName",
    candidates=partial(_classes, "runtimeclasses", ("gvisor", "kata", "nvidia")),
    write=lambda editor, name: _set("runtimeClassName", editor, name),
    guessing=Guessing.AS_ADVICE,
    option="runtime_class",
    flag_value=_shown,
)
WORKING_DIRECTORY = Field(
    paths=(f"{CONTAINER}/workingDir",),
    words="working director(?:y|ie)",
    remedy="set workingDir",
    candidates=lambda _: [Candidate(Reference("/tmp", "PATH"), Basis.DEFAULT)],
    write=lambda editor, path: editor.set_on_containers(("workingDir",), path.sent),
    option="workdir",
    flag_value=_shown,
)
NAMESPACE = Field(
    paths=("/metadata/namespace",),
    spelt=r"metadata\.namespace",
    words=r"default\W{0,2} namespace|namespace (?:(?:set|equal) to |is )?[`\"\']?default",
    remedy="use another namespace",
    other_flag="-n NAMESPACE",
)
