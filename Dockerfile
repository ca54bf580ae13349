# Sublet's server. docs/install.md explains the flags.
#
#   docker build -t sublet .
#   docker run -d --name sublet --privileged -v sublet:/var/lib/sublet -p 127.0.0.1:7700:7700 sublet

FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
WORKDIR /src
# The image's own setting would refuse a go.mod that asks for a later patch release.
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN GOARCH=$TARGETARCH scripts/build /out/sublet -trimpath -buildvcs=auto -ldflags='-s -w'
# --build-arg GVISOR=false leaves it out.
ARG GVISOR=true
RUN [ "$GVISOR" = false ] || GOARCH=$TARGETARCH scripts/build-gvisor /out/sublet-gvisor

FROM debian:trixie-slim
# The first line of packages is for the server. The others are for sandboxes, whose "host" image is this /usr.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
		bubblewrap ca-certificates e2fsprogs \
		curl file git iproute2 jq less netbase openssh-client patch procps ripgrep rsync sqlite3 unzip wget xz-utils zip \
		build-essential pkg-config nodejs npm python3 python3-dev python3-pip python3-venv python-is-python3 \
	&& rm -rf /var/lib/apt/lists/*
COPY --from=build /out/ /usr/bin/

# A published port or a proxy comes before it.
ENV SUBLET_LISTEN=:7700 SUBLET_PLAIN_HTTP=true
EXPOSE 7700
VOLUME /var/lib/sublet
# No init comes before it: on cgroup v2, the server can limit sandboxes only if it is alone in its cgroup.
ENTRYPOINT ["sublet"]
CMD ["serve"]
