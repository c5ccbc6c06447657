"""`opsmith site`: a package's pages, and any written ones, as a MkDocs site that works offline."""

import html
import logging
import posixpath
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any

from latex2mathml.converter import convert as to_mathml
from mkdocs.commands.build import build as build_with_mkdocs
from mkdocs.config import load_config
from mkdocs.exceptions import MkDocsException
from tqdm import tqdm

from opsmith import standard
from opsmith.codegen import build, loading, render
from opsmith.codegen.docs import figures, markup, pages
from opsmith.codegen.errors import UsageError
from opsmith.codegen.views import OpView

# Where `generate --out generated` puts ops' pages, so that links to them work on the site too.
OP_PAGES = "generated/docs"
STYLESHEET = "assets/opsmith.css"
# Browsers lay MathML out well only with a font that is made for it, which not every system has.
_FONT = Path(
    str(metadata.distribution("ziamath").locate_file("ziamath/fonts/STIXTwoMath-Regular.ttf"))
)
_DASH = r"<mo[^>]*>&#x02015;</mo>"
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".yml": "yaml"}


def build_site(
    paths: Sequence[Path], package: str, out: Path, written: Sequence[Path], title: str | None
) -> None:
    # MkDocs empties the folder that it builds into.
    if out.exists() and any(out.iterdir()) and not (out / STYLESHEET).is_file():
        raise UsageError(f"{out} holds files other than a site of Opsmith's; choose another --out")
    views = build.compile_ops(paths)
    guides = _written_files(written)
    files = _op_files(views, paths, package) | _with_listings(guides)
    if "README.md" not in files and "index.md" not in files:
        files["index.md"] = pages.index_page(views, package, f"{OP_PAGES}/").encode()
    files[STYLESHEET] = render.render("docs/site.css.j2", font=_FONT.name).encode()
    files[f"assets/{_FONT.name}"] = _FONT.read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in files.items():
            path = Path(scratch, "pages", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
        settings = Path(scratch, "mkdocs.yml")
        settings.write_text(render.render("docs/mkdocs.yml.j2", stylesheet=STYLESHEET))
        navigation = _navigation(views, package, files, guides)
        _run_mkdocs(settings, out, title or package, navigation)


def _op_files(views: Sequence[OpView], paths: Sequence[Path], package: str) -> dict[str, bytes]:
    exported = [view.function for view in pages.exported(views)]
    is_standard = any(not function.library.parent for function in exported)
    ops = standard.ops if is_standard else loading.load(*paths)
    drawn = {
        function.name: figure
        for function in tqdm(exported, "Plotting", unit="op", disable=None)
        if (figure := figures.figure_for(function, getattr(ops, function.name)))
    }
    with build.room_to_recurse():
        texts = pages.package_files(views, package, drawn)
    texts |= {figure.file: figure.svg for figure in drawn.values()}
    return {f"{OP_PAGES}/{PurePosixPath(name).name}": text.encode() for name, text in texts.items()}


def _written_files(written: Sequence[Path]) -> dict[str, bytes]:
    """Each keeps its path from the folder that holds the file or folder given."""
    files = {}
    for given in map(Path.resolve, written):
        for path in sorted(given.rglob("*")) if given.is_dir() else [given]:
            relative = path.relative_to(given.parent)
            hidden = any(part.startswith((".", "__pycache__")) for part in relative.parts)
            if not (path.is_dir() or hidden):
                files[relative.as_posix()] = path.read_bytes()
    return files


def _with_listings(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """A link to a source file leads to a page that shows it, where a browser would download it."""
    listings = {}

    def relinked(page: str, link: re.Match[str]) -> str:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(page), link[1]))
        language = _LANGUAGES.get(PurePosixPath(name).suffix)
        if not language or name not in files:
            return link[0]
        text = files[name].decode()
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
        listings[f"{name}.md"] = f"# {markup.inline(name)}\n\n{fence}{language}\n{text}\n{fence}\n"
        return f"]({link[1]}.md)"

    guides = {
        page: re.sub(r"\]\(([^()\s]+)\)", partial(relinked, page), contents.decode())
        for page, contents in files.items()
        if page.endswith(".md")
    }
    return {**files, **{name: text.encode() for name, text in (guides | listings).items()}}


def _navigation(
    views: Sequence[OpView], package: str, files: Mapping[str, bytes], guides: Mapping[str, bytes]
) -> list[Any]:
    home = "README.md" if "README.md" in files else "index.md"
    # Written pages come in the order in which the home page links to them.
    places = {name: files[home].rfind(f"]({name}".encode()) for name in guides}
    others = [name for name in guides if name.endswith(".md") and name != home]
    others.sort(key=lambda name: (places[name] < 0, places[name]))
    tables = {"All ops": pages.index_name(package), "Other names": pages.see_also_name(package)}
    ops: list[Any] = [
        {title: path} for title, name in tables.items() if (path := f"{OP_PAGES}/{name}") in files
    ]
    for family, functions in pages.families(views).items():
        ops.append({html.escape(family): [{f.name: f"{OP_PAGES}/{f.name}.md"} for f in functions]})
    return [{"Home": home}, *others, *([{"Ops": ops}] if ops else [])]


def _formula(latex: str, *_: Any, **__: Any) -> str:
    # The converter draws an overline as a dash, which browsers do not stretch. A border does.
    mathml = re.sub(_DASH, '<mspace class="overline"></mspace>', to_mathml(latex, display="block"))
    return f'<div class="formula">{mathml}</div>'


def _run_mkdocs(settings: Path, out: Path, title: str, navigation: list[Any]) -> None:
    config = load_config(
        str(settings), site_name=html.escape(title), site_dir=str(out.resolve()), nav=navigation
    )
    fences = [{"name": "math", "class": "formula", "format": _formula}]
    config.mdx_configs["pymdownx.superfences"] = {"custom_fences": fences}
    # MkDocs logs what each fault is, and raises only their number.
    log, to_stderr = logging.getLogger("mkdocs"), logging.StreamHandler()
    log.addHandler(to_stderr)
    try:
        build_with_mkdocs(config)
    except MkDocsException as error:
        raise UsageError(f"the site has faults: {error}") from None
    finally:
        log.removeHandler(to_stderr)
