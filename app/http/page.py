"""The page's files. They hold no data, so they are served without the key."""

from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

_FOLDER = Path(__file__).parent.parent / "page"
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
_FILES = {path.name: path for path in (*_FOLDER.iterdir(), _PLOTLY) if path.suffix in _TYPES}
# Plotly writes its own styles, and draws heat maps as images.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

PATHS = frozenset({"/", *(f"/page/{name}" for name in _FILES)})
router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> FileResponse:
    """Show each link at a glance."""
    return await page_file("index.html")


@router.get("/page/{name}")
async def page_file(name: str) -> FileResponse:
    """Return one of its files."""
    if (path := _FILES.get(name)) is None:
        raise HTTPException(404)
    headers = {
        "Cache-Control": "max-age=86400" if path is _PLOTLY else "no-cache",
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    return FileResponse(path, media_type=_TYPES[path.suffix], headers=headers)
