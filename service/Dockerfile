# Build from the repository's root: docker build -f service/Dockerfile .
FROM python:3.13-slim AS build
RUN pip install --no-cache-dir "uv>=0.14,<0.15"
ENV UV_PROJECT_ENVIRONMENT=/opt/infoloop UV_COMPILE_BYTECODE=1
WORKDIR /src
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra cluster --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --extra cluster --no-editable

FROM python:3.13-slim
RUN useradd --create-home --uid 1000 infoloop && install -d -o infoloop -m 700 /data /token
COPY --from=build /opt/infoloop /opt/infoloop
# The installation is read-only, so compiled kernels go to the user's home.
ENV PATH=/opt/infoloop/bin:$PATH NUMBA_CACHE_DIR=/home/infoloop/.cache/numba PYTHONUNBUFFERED=1
USER infoloop
WORKDIR /home/infoloop
RUN python -c "import infoloop.online; infoloop.online.warm_up()"
EXPOSE 8000
CMD ["infoloop", "serve", "--host", "0.0.0.0", "--db", "/data/infoloop.db", "--token-file", "/token/token"]
