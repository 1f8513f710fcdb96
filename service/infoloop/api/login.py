"""A browser shows its token once, and gets a cookie."""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from infoloop.api.access import Keys

router = APIRouter(include_in_schema=False, max_body_size=4096)

_COOKIE_SECONDS = 30 * 24 * 3600
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>Log in to infoloop</title>
<main style="font: 1rem/1.5 system-ui; max-width: 22rem; margin: 20vh auto; padding: 1rem">
  <h1>infoloop</h1>
  <form method="post" action="/login" style="display: grid; gap: 0.5rem">
    <label for="token">Token</label>
    <input id="token" name="token" type="password" autocomplete="current-password" required autofocus
      style="font: inherit">
    <button style="font: inherit">Log in</button>
  </form>
  {note}
</main>
</html>
"""


@router.get("/login")
async def login_page(request: Request) -> Response:
    if not Keys(request.app.state.settings).required:
        return RedirectResponse("/", 303)
    return HTMLResponse(_PAGE.format(note="<p>The token is in the server's token file.</p>"))


@router.post("/login")
async def log_in(request: Request) -> Response:
    keys = Keys(request.app.state.settings)
    token = parse_qs((await request.body()).decode("latin-1")).get("token", [""])[0].strip()
    if keys.role_of_token(token) is None:
        return HTMLResponse(_PAGE.format(note='<p role="alert">That is not a token of this server.</p>'), 401)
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
