"""The parts of the input on which there is no verdict. Every form of the report counts them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubectl_secure.manifests.objects import Found
from kubectl_secure.objects.workload import Result


@dataclass(frozen=True)
class Omitted:
    objects: Sequence[Found] = ()
    folders: Sequence[str] = ()

    def sentences(self) -> list[str]:
        sentences = []
        if self.objects:
            kinds = Counter(found.manifest["kind"] for found in self.objects)
            listed = ", ".join(f"{number} {kind}" for kind, number in kinds.most_common())
            noun = "object" if len(self.objects) == 1 else "objects"
            sentences.append(f"{len(self.objects)} {noun} not checked, with no pod template: {listed}")
        if any(found.manifest["apiVersion"].startswith("kustomize.config.k8s.io/") for found in self.objects):
            sentences.append("A kustomization is not built when read as a file; -k DIR builds one")
        if self.folders:
            noun = "folder" if len(self.folders) == 1 else "folders"
            listed = ", ".join(self.folders)
            sentences.append(f"{len(self.folders)} hidden or linked {noun} not checked; -f reads one: {listed}")
        return sentences


NOTHING = Omitted()


def omitted_from(results: Iterable[Result], objects: Iterable[Found], folders: Sequence[str]) -> Omitted:
    judged = {result.workload.origin for result in results}
    return Omitted([found for found in objects if found not in judged], folders)
