package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const userAgent = "sublet"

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

// A LoginError is a fault in Docker's credential settings. Its cause is for the log.
type LoginError struct {
	// MissingHelper is the program that they name and the server lacks, if that is the fault.
	MissingHelper string
	cause         error
}

func (e LoginError) Error() string { return "Docker's credential settings: " + e.cause.Error() }

func (a Access) login(ctx context.Context, repository name.Repository) (authn.Authenticator, error) {
	if a == Anonymous {
		return authn.Anonymous, nil
	}
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err == nil {
		return login, nil
	}
	fault := LoginError{cause: err}
	if strings.Contains(err.Error(), exec.ErrNotFound.Error()) { // the library keeps only the text
		fault.MissingHelper = regexp.MustCompile(`docker-credential-[\w.-]{1,64}`).FindString(err.Error())
	}
	return nil, fault
}

func (a Access) transport(repository name.Repository, login authn.Authenticator) http.RoundTripper {
	base := heedingLimits{publicOnly{}}
	if a == AsOperator {
		base = heedingLimits{anyAddress()}
	}
	return resuming{base, func(ctx context.Context) (http.RoundTripper, error) {
		scopes := []string{repository.Scope(transport.PullScope)}
		named := transport.NewUserAgent(base, userAgent)
		return transport.NewWithContext(ctx, repository.Registry, login, named, scopes)
	}}
}

func imageOf(found *remote.Descriptor) (v1.Image, error) {
	if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	return imageIn(index)
}

// Fetch finds an image for this machine in its registry. Its layers are read under ctx too.
func Fetch(ctx context.Context, image string, access Access) (*Source, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return nil, err
	}
	login, err := access.login(ctx, reference.Context())
	if err != nil {
		return nil, err
	}
	found, err := remote.Get(reference, remote.WithContext(ctx), remote.WithUserAgent(userAgent),
		remote.WithAuth(login), remote.WithTransport(access.transport(reference.Context(), login)))
	if err != nil {
		return nil, explain(err)
	}
	chosen, err := imageOf(found)
	if _, isInvalid := errors.AsType[InvalidError](err); isInvalid {
		return nil, err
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
	if limit, isLimited := errors.AsType[RateLimitError](err); isLimited {
		return limit
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	switch {
	case errors.Is(err, ErrNotPublic):
		return ErrNotPublic
	case ok && (refusal.StatusCode == http.StatusNotFound || refusal.StatusCode == http.StatusUnauthorized ||
		refusal.StatusCode == http.StatusForbidden):
		return ErrUnknown
	case ok && refusal.StatusCode == http.StatusTooManyRequests:
		return RateLimitError{usualWait}
	case strings.Contains(err.Error(), "error verifying") ||
		strings.Contains(err.Error(), "does not match requested digest"):
		return errDigest
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}
