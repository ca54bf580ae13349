package oci

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The ways in which a registry says no.
var (
	ErrUnknown = errors.New("the registry has no such image, or none that the server's credentials may read")
	// ErrUnreachable wraps a cause that may quote the other side, and so is for the log.
	ErrUnreachable = errors.New("the registry cannot be reached, or does not answer as one")
	errLinkLocal   = errors.New("a link-local address is no registry")
)

var registries = sync.OnceValue(func() http.RoundTripper {
	dialer := &net.Dialer{Timeout: 10 * time.Second, Control: func(_, address string, _ syscall.RawConn) error { return checkAddress(address) }}
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: 10 * time.Second,
	}
})

// checkAddress keeps a caller's choice of name from leading to a cloud's metadata service.
func checkAddress(address string) error {
	to, err := netip.ParseAddrPort(address)
	if err == nil && (to.Addr().Unmap().IsLinkLocalUnicast() || netip.MustParsePrefix("fd00:ec2::/32").Contains(to.Addr())) {
		return errLinkLocal
	}
	return err
}

// Fetch finds an image for this machine in its registry, with Docker's credential settings. Its layers are read under ctx too.
func Fetch(ctx context.Context, image string) (*Source, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	found, err := remote.Get(reference, remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("sublet"),
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(registries()))
	if err != nil {
		return nil, explain(err)
	}
	chosen, err := found.Image()
	if err != nil && strings.Contains(err.Error(), "no child with platform") {
		return nil, invalid("it has no variant for %s", platform)
	} else if err != nil {
		return nil, explain(err)
	}
	manifest, err := chosen.Manifest()
	if err != nil {
		return nil, invalid("its manifest is not that of a container image")
	}
	if manifest.Config.Size < 0 || manifest.Config.Size > maxDocumentBytes {
		return nil, invalid("its configuration is larger than %d MiB", maxDocumentBytes>>20)
	}
	source := &Source{Digest: found.Digest.String()}
	for _, described := range manifest.Layers {
		layer, err := chosen.LayerByDigest(described.Digest)
		if err != nil {
			return nil, explain(err)
		}
		source.Bytes, source.layers = source.Bytes+described.Size, append(source.layers, layer.Compressed)
	}
	config, err := chosen.RawConfigFile()
	if err != nil {
		return nil, explain(err)
	}
	return source, source.configure(config)
}

func explain(err error) error {
	refusal, ok := errors.AsType[*transport.Error](err)
	switch {
	case ok && (refusal.StatusCode == http.StatusNotFound || refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return ErrUnknown
	case ok && refusal.StatusCode == http.StatusTooManyRequests:
		return invalid("its registry limits how often this machine may pull; try later, or give the server credentials")
	case strings.Contains(err.Error(), "error verifying") || strings.Contains(err.Error(), "does not match requested digest"):
		return errDigest
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}
