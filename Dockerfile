# docker build --tag tailrace:0.2.0 .
# With more drivers: --build-arg EXTRAS=search,starrocks,oracle,sqlserver --build-arg ACCEPT_EULA=Y
ARG PYTHON=python:3.11-slim-bookworm
ARG EXTRAS=aws,search,sql,starrocks

FROM $PYTHON AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
ARG EXTRAS
WORKDIR /checkout
COPY . .
RUN sed -n 's/ \\$//; /==/p' requirements.lock > /tmp/versions.txt \
    && pip install --no-cache-dir --ignore-installed --prefix /installed --constraint /tmp/versions.txt ".[$EXTRAS]"

FROM $PYTHON
ARG EXTRAS
ARG ACCEPT_EULA=N
# pyodbc needs Microsoft's ODBC driver, whose licence the builder has to accept.
RUN case ",$EXTRAS," in *,sqlserver,*) ;; *) exit 0 ;; esac; \
    [ "$ACCEPT_EULA" = Y ] || { echo "Accept the licence of msodbcsql18 with --build-arg ACCEPT_EULA=Y" >&2; exit 1; }; \
    . /etc/os-release \
    && python -c 'import sys, urllib.request; urllib.request.urlretrieve(*sys.argv[1:])' \
        "https://packages.microsoft.com/config/$ID/$VERSION_ID/packages-microsoft-prod.deb" /tmp/microsoft.deb \
    && dpkg --install /tmp/microsoft.deb \
    && apt-get update && apt-get install --yes --no-install-recommends msodbcsql18 libgssapi-krb5-2 \
    && rm -rf /tmp/microsoft.deb /var/lib/apt/lists/*
RUN useradd --uid 65532 --user-group --no-create-home --home-dir /tmp --shell /usr/sbin/nologin tailrace
COPY --from=build /installed /usr/local
ENV PYTHONUNBUFFERED=1
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["tailrace"]
CMD ["--help"]
