# PyInstaller's recipe. One folder, because a single file would unpack itself on every run.
import sys
from pathlib import Path

# This loads what the program's own import of the models will load.
import kubernetes.client.models
from PyInstaller.utils.hooks import collect_submodules

root = Path(SPECPATH).parent
# Commands, sources and models are imported by name, which the analysis cannot follow.
ours = [
    ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((root / "kubectl_secure").rglob("*.py"))
    if path.name != "__main__.py"
]
models = collect_submodules("kubernetes.client.models")
apis = [f"kubernetes.client.api.{path.stem}" for path in Path(kubernetes.client.__path__[0]).glob("api/*_api.py")]
loaded = [name for name in sys.modules if name.startswith("kubernetes.")]
# Optional imports of our dependencies, most of them met only because the development tools are installed.
unused = """
    IPython _pytest aiohttp hypothesis kubernetes.aio mypy numpy pkg_resources pydantic.mypy pygments
    pytest readline rich setuptools sqlite3 tkinter tzdata unittest
""".split()

analysis = Analysis(
    [str(root / "kubectl_secure/__main__.py")],
    pathex=[str(root)],
    datas=[(str(path), str(path.parent.relative_to(root))) for path in (root / "kubectl_secure").rglob("*.sh")],
    hiddenimports=[*ours, *models, *loaded],
    excludes=[*unused, *(name for name in apis if name not in loaded)],
)
# These hooks import heavy modules at every start, a cache hit included, to patch functions that we never call.
slow_hooks = {"pyi_rth_inspect", "pyi_rth_multiprocessing", "pyi_rth_pkgutil"}
scripts = [script for script in analysis.scripts if script[0] not in slow_hooks]
program = EXE(PYZ(analysis.pure), scripts, exclude_binaries=True, name="kubectl-secure", upx=False)
COLLECT(program, analysis.binaries, analysis.datas, name="kubectl-secure", strip=sys.platform == "linux", upx=False)
