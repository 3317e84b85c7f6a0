# From the project's root: docker build --file deploy/Dockerfile --tag pathbell .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY .cargo .cargo
COPY benches benches
COPY examples examples
COPY migrations migrations
COPY src src
COPY static static
COPY templates templates
COPY tests tests
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/pathbell pathbell
COPY --from=build /installed/bin/pathbell /usr/local/bin/
USER pathbell
WORKDIR /var/lib/pathbell
# Not in pathbell.toml, which a folder that is mounted over the volume would hide.
ENV PATHBELL_LISTEN=0.0.0.0:8080
VOLUME /var/lib/pathbell
EXPOSE 8080
ENTRYPOINT ["pathbell"]
CMD ["serve"]
