"""A browser shows its token once, and gets a cookie."""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from infoloop.api.access import Keys
from infoloop.web import pages

router = APIRouter(include_in_schema=False, max_body_size=4096)

_COOKIE_SECONDS = 30 * 24 * 3600


@router.get("/login")
async def login_page(request: Request) -> Response:
    if not Keys(request.app.state.settings).required:
        return RedirectResponse("/", 303)
    return HTMLResponse(pages.login())


@router.post("/login")
async def log_in(request: Request) -> Response:
    keys = Keys(request.app.state.settings)
    token = parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0].strip()
    if keys.role_of_token(token) is None:
        return HTMLResponse(pages.login(refused=True), 401)
    response = RedirectResponse("/", 303)
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        keys.cookie_name(request), keys.cookie(token), _COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict"
    )
    return response


@router.post("/logout")
async def log_out(request: Request) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(Keys.cookie_name(request))
    return response
