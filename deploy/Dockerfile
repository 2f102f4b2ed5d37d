# From the repository's root: docker build --file deploy/Dockerfile --tag promgrid .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --bin promgrid

FROM debian:bookworm-slim
# The certificates are for buckets and Alertmanagers.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/* \
  && install --directory --owner 65534 --group 65534 /var/lib/promgrid
COPY --from=build /src/target/release/promgrid /usr/local/bin/

USER 65534:65534
VOLUME /var/lib/promgrid
# The data is one folder down, because a volume's root may hold lost+found.
# On this address, promgrid starts only with credentials or --web.allow-anonymous.
ENV PROMGRID_STORAGE_TSDB_PATH=/var/lib/promgrid/data PROMGRID_WEB_LISTEN_ADDRESS=0.0.0.0:9490
EXPOSE 9490
ENTRYPOINT ["promgrid"]
