package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// The ways in which a registry says no.
var (
	ErrUnknown = errors.New("the registry has no such image, or none that this pull may read")
	// ErrUnreachable wraps a cause that may quote the other side, and so is for the log.
	ErrUnreachable = errors.New("the registry cannot be reached, or does not answer as one")
)

// An Access says with whose rights an image is pulled.
type Access int

// The kinds of access.
const (
	// Anonymous has no login, and reaches only public addresses.
	Anonymous Access = iota
	// AsOperator has Docker's credential settings, and reaches private addresses too.
	AsOperator
)

func (a Access) options() []remote.Option {
	if a == AsOperator {
		return []remote.Option{remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(anyAddress())}
	}
	return []remote.Option{remote.WithAuth(authn.Anonymous), remote.WithTransport(publicOnly{})}
}

// Fetch finds an image for this machine in its registry. Its layers are read under ctx too.
func Fetch(ctx context.Context, image string, access Access) (*Source, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	options := append(access.options(),
		remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("sublet"))
	found, err := remote.Get(reference, options...)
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
		source.Bytes += described.Size
		source.layers = append(source.layers, layer.Compressed)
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
	case errors.Is(err, ErrNotPublic):
		return ErrNotPublic
	case ok && (refusal.StatusCode == http.StatusNotFound || refusal.StatusCode == http.StatusUnauthorized ||
		refusal.StatusCode == http.StatusForbidden):
		return ErrUnknown
	case ok && refusal.StatusCode == http.StatusTooManyRequests:
		return invalid("its registry limits how often this machine may pull; try later, or give the server credentials")
	case strings.Contains(err.Error(), "error verifying") ||
		strings.Contains(err.Error(), "does not match requested digest"):
		return errDigest
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}
