"""A digest of a module's source and of every barlow module that it imports."""

import ast
import hashlib
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

# Settings are tracked by their validated values, and the others compute nothing.
_IGNORED = {"barlow", "barlow.config", "barlow.core.errors", "barlow.project.workspace"}


def code_digest(module: str) -> str:
    checksum = hashlib.sha256()
    for name, source in sorted(sources_used_by(module).items()):
        checksum.update(f"{name}\0{source}\0".encode())
    return checksum.hexdigest()[:16]


def sources_used_by(module: str) -> dict[str, str]:
    """Source text by module name. Imports inside functions count, and so do templates."""
    sources: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in sources or name in _IGNORED or not (path := _file_of(name)):
            continue
        sources[name] = path.read_text(encoding="utf-8")
        for template in path.parent.glob("*.jinja"):
            if f'template("{template.name.partition(".")[0]}")' in sources[name]:
                sources[template.name] = template.read_text(encoding="utf-8")
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(sources[name])):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                waiting += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return sources


def _file_of(name: str) -> Path | None:
    """None for another package's module, or for a name imported from a module."""
    if not name.startswith("barlow."):
        return None
    # Users' own pipelines may lie in a second folder.
    roots = [Path(folder).parent for folder in import_module("barlow.pipelines").__path__]
    places = [root.joinpath(*name.split(".")[1:]) for root in roots]
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)
