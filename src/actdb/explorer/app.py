"""Addresses, and which workers answer them."""

import io
import mimetypes
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from flask import Flask, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from jinja2 import FileSystemLoader
from werkzeug.exceptions import HTTPException

from actdb.advice import command, naming_index
from actdb.errors import UserError
from actdb.explorer import wording
from actdb.explorer.guard import guard
from actdb.explorer.pages import sql
from actdb.explorer.pages.everything import PAGES
from actdb.explorer.pages.reference import reference
from actdb.explorer.workers import Busy, Limits, Workers
from actdb.render.sheet_files import TEMPLATES

PAGE_SECONDS = 60
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".woff2": "font/woff2"}


def create_app(path: Path, token: str, limits: Limits, max_rows: int) -> Flask:
    for suffix, media_type in MEDIA_TYPES.items():  # Windows takes these from its registry, where they may be wrong.
        mimetypes.add_type(media_type, suffix)
    app = Flask(__name__)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "finalize": wording.harmless}
    app.jinja_loader = FileSystemLoader([Path(__file__).parent / "templates", TEMPLATES])
    app.jinja_env.filters.update(wording.FILTERS)
    app.jinja_env.filters["naming_index"] = lambda text: naming_index(text, str(path))
    app.jinja_env.globals.update(index_name=path.name, changed=changed, command=command, ticks=wording.ticks)
    guard(app, token)
    app.add_url_rule("/static/excerpts.css", "excerpts", lambda: send_file(TEMPLATES / "excerpts.css"))

    # Typed SQL has workers of its own, so that it cannot hold up the other pages.
    page_limits = Limits(max(PAGE_SECONDS, limits.seconds), limits.memory_bytes)
    page_workers = Workers(path, page_limits, count=3, patience=PAGE_SECONDS)
    sql_workers = Workers(path, limits, count=2, patience=1)

    def run(workers: Workers, job: Callable[..., Any], **more: Any) -> Any:
        abandoned = request.environ.get("waitress.client_disconnected", lambda: False)
        return workers.run(partial(job, args=arguments(), **more), abandoned)

    def show(name: str) -> ResponseReturnValue:
        context = run(page_workers, PAGES[name])
        if "redirect" in context:
            endpoint, values = context["redirect"]
            return redirect(f"{url_for(endpoint)}?{wording.query_string(values)}".removesuffix("?"))
        return render_template(context.pop("template", f"{name}.html"), **context)

    for name in PAGES:
        app.add_url_rule("/" if name == "home" else f"/{name}", name, partial(show, name))

    @app.get("/sql", endpoint="sql")
    def editor() -> ResponseReturnValue:
        context = run(page_workers, reference)
        if request.args.get("sql", "").strip():
            try:
                context["answer"] = run(sql_workers, sql.answer, max_rows=max_rows)
            except UserError as error:
                context["problem"] = str(error)
        return render_template("sql.html", limits=limits, max_rows=max_rows, **context)

    @app.get("/download")
    def download() -> ResponseReturnValue:
        name, contents = run(sql_workers, sql.download)
        return send_file(io.BytesIO(contents), as_attachment=True, download_name=name)

    explain_errors(app)
    return app


def explain_errors(app: Flask) -> None:
    @app.errorhandler(Busy)
    def busy(error: Busy) -> ResponseReturnValue:
        return render_template("problem.html", heading="The index is busy", message=str(error), retry=True), 503

    @app.errorhandler(UserError)
    def mistake(error: UserError) -> ResponseReturnValue:
        return render_template("problem.html", heading="That cannot be shown", message=str(error)), 400

    @app.errorhandler(HTTPException)
    def other(error: HTTPException) -> ResponseReturnValue:
        message = {404: "The explorer has no page at this address.", 500: "The terminal that runs it has the details."}
        shown = message.get(error.code or 0, error.description)
        return render_template("problem.html", heading=error.name.capitalize(), message=shown), error.code or 500


def arguments() -> dict[str, str]:
    return request.args.to_dict()


def changed(**changes: Any) -> str:
    """This page's address with some arguments changed, or removed by None."""
    kept: dict[str, Any] = {name: value for name, value in (arguments() | changes).items() if value not in (None, "")}
    return f"{request.path}?{wording.query_string(kept)}"
