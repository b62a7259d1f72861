# One image with producer, ingest and saltline. The command names which to run.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN make build VERSION="$VERSION"

# The saltline command is linked dynamically, so the base needs glibc.
FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /src/bin/ /usr/local/bin/
USER 65532:65532
CMD ["saltline", "--help"]
