"""The routes. Each only reads, and so answers only GET."""

import logging
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from stallscope.analysis import report_names
from stallscope.analysis.incidents.past import Past
from stallscope.analysis.shared.result import Question
from stallscope.common.errors import StallscopeError, UsageError
from stallscope.common.text import nearest
from stallscope.render.document import OVERVIEW
from stallscope.render.output import renderer_of
from stallscope.schemas.limits import Limits
from stallscope.store import AccessDenied, QueryFailed, StoreUnavailable
from stallscope.web import pages
from stallscope.web.access import HEADERS, TOKEN, Access, NoToken, Refused, is_from_elsewhere
from stallscope.web.asking import FORMAT, check, question_of
from stallscope.web.layout import Layout, assets, known_to
from stallscope.web.running import Runner, Visit

log = logging.getLogger(__name__)

_METHODS = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
]  # so that each refusal has our headers
_TYPES = {"json": "application/json", "csv": "text/csv", "css": "text/css", "js": "text/javascript"}
_ENDINGS = {"perfetto": "pftrace", "pprof": "pb.gz", "table": "txt", "funccount": "txt"}


class _NotAllowed(StallscopeError):
    pass


class _Failed(StallscopeError):
    pass


_STATUSES: list[tuple[type[StallscopeError] | tuple[type[StallscopeError], ...], int]] = [
    (NoToken, 401),
    (Refused, 403),
    (_NotAllowed, 405),
    (_Failed, 500),
    ((UsageError, QueryFailed), 400),
    ((StoreUnavailable, AccessDenied), 503),
    (StallscopeError, 404),
]


def create_app(access: Access, new_visit: Callable[[], Visit], store: str, limits: Limits) -> Starlette:
    """`store` is for the commands that pages show."""
    site = _Site(access, Runner(new_visit), Layout(store), limits)
    return Starlette(routes=[Route("/{path:path}", site.respond, methods=_METHODS)])


class _Site:
    def __init__(self, access: Access, runner: Runner, layout: Layout, limits: Limits) -> None:
        self._access, self._runner, self._layout, self._limits = access, runner, layout, limits
        self._reports, self._past = report_names(), Past()
        for name in self._reports:  # or the first visitor would wait for their imports
            known_to(name)
            renderer_of(name)
        layout.prepare()

    async def respond(self, request: Request) -> Response:
        path: str = request.path_params["path"]
        given = [(name, value) for name, value in request.query_params.multi_items() if name != TOKEN]
        name, asked = path.removeprefix("api/") if path else OVERVIEW, None
        try:
            self._access.check_origin(request)
            if request.method not in ("GET", "HEAD"):
                raise _NotAllowed("This server can only be read", "Use GET")
            if path.startswith("static/") and (content := assets().get(path.removeprefix("static/"))):
                kept = {"Cache-Control": "max-age=31536000, immutable"}
                return Response(content, 200, HEADERS | kept, _TYPES[path.rpartition(".")[2]])
            self._access.check_token(request)
            if path and name not in self._reports:
                fix = nearest(name, self._reports) or f"The reports are {', '.join(self._reports)}"
                raise StallscopeError(f"There is no page {path!r}", fix)
            asked = question_of(name, given, known_to(name))
            response = await self._answer(request, asked, path.startswith("api/"))
        except ClientDisconnect:
            return Response(status_code=499)
        except Exception as error:
            response = self._failure(error, path, asked, given)
        self._access.remember(request, response)
        response.headers.update(HEADERS | {"Cache-Control": "private, no-cache"})
        return response

    async def _answer(self, request: Request, asked: Question, is_for_program: bool) -> Response:
        check(asked, known_to(asked.report))
        format, is_sql = asked.value(FORMAT), asked.report == "sql"
        if is_sql and asked.values("query") and is_from_elsewhere(request):
            raise UsageError(
                "This query came by a link from another site, and was not run", "Read it, and press Show"
            )
        if asked.report == OVERVIEW and format:
            raise UsageError(
                "The overview is two reports, and has no format", "Ask api/incidents or api/trend"
            )
        if is_for_program or format not in pages.PAGES:
            format = format or "json"
            work = partial(pages.download, asked.but(format=None), format, self._limits)
            return _file(await self._runner.run(request, work, is_sql), asked.report, format)
        shown = asked.but(schema=True) if is_sql and not asked.values("query") else asked

        def page(visit: Visit) -> str:
            if asked.report == OVERVIEW:
                return self._layout.page(asked, pages.overview(asked, self._limits, self._past, visit))
            return self._layout.page(asked, pages.report_page(shown, self._limits, visit))

        return HTMLResponse(await self._runner.run(request, page, is_sql))

    def _failure(
        self, error: Exception, path: str, asked: Question | None, given: list[tuple[str, str]]
    ) -> Response:
        if not isinstance(error, StallscopeError):
            log.error("The page %r failed", path, exc_info=error)
            error = _Failed(f"The server failed: {error!r}", "Its log has more")
        status = next(status for kinds, status in _STATUSES if isinstance(error, kinds))
        headers = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "GET, HEAD"}}.get(status)
        if path.startswith("api/"):
            return JSONResponse({"error": error.cause, "fix": error.fix}, status, headers)
        if asked:
            return HTMLResponse(self._layout.failure(asked, error), status)
        text = self._layout.refusal(error, given if status == 401 else None, "../" * path.count("/") or "./")
        return HTMLResponse(text, status, headers)


def _file(content: bytes, report: str, format: str) -> Response:
    saved = {"Content-Disposition": f'attachment; filename="{report}.{_ENDINGS.get(format, format)}"'}
    return Response(
        content, 200, None if format == "json" else saved, _TYPES.get(format, "application/octet-stream")
    )
