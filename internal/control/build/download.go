package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// A downloading is all that the layer of a URL depends on. Its content is the file's digest.
type downloading struct {
	copying
	Unpacks bool
}

// addURL downloads a file in every build, since it may have changed, unless a checksum says what it is.
func (s *stage) addURL(ctx context.Context, address, checksum string, unpacks bool, step copying) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return mistakef("the URL is malformed")
	}
	name := path.Base(path.Join("/", parsed.Path))
	if name == "/" && strings.HasSuffix(step.To, "/") {
		return mistakef("the URL names no file, so the destination must")
	} else if name == "/" {
		name = "download"
	}
	wanted, err := digest.Parse(checksum)
	if checksum != "" && err != nil {
		return mistakef("--checksum must be a digest, such as sha256: and 64 hex digits")
	}
	folder, discard, err := s.workshop.TempFolder()
	if err != nil {
		return err
	}
	defer discard()
	meter, release := s.workshop.Meter()
	defer release()
	file := filepath.Join(folder, name)
	step.Sources, step.Content = []string{buildfs.Literal(name)}, checksum
	if checksum == "" {
		if step.Content, err = s.download(ctx, address, file, digest.Canonical, meter); err != nil {
			return err
		}
	}
	return s.step(ctx, downloading{step, unpacks}, func(key string) (catalog.System, error) {
		if checksum != "" {
			if got, err := s.download(ctx, address, file, wanted.Algorithm(), meter); err != nil {
				return s.System, err
			} else if got != checksum {
				return s.System, mistakef("the download has the digest %s, and not that of --checksum", got)
			}
		}
		if unpacks && oci.IsArchive(file) {
			return s.unpackOnto(ctx, key, file, step)
		}
		return s.copyOnto(ctx, s.System, key, source{folder: folder}, step)
	})
}

// download saves a URL, and returns its digest. It connects from within an empty sandbox, as a command would.
func (s *stage) download(
	ctx context.Context, address, name string, algorithm digest.Algorithm, meter *catalog.Allowance,
) (string, error) {
	if !s.Work.Reach.Network {
		return "", mistakef("the build has no network to download with")
	}
	folder, discard, err := s.workshop.TempFolder()
	if err != nil {
		return "", err
	}
	defer discard()
	empty, err := s.workshop.Scaffolded(catalog.System{}, folder, func(files *rootfs.Files) error {
		scaffold, err := image.OpenScaffold(files.Path(), s.workshop.Owner)
		if err != nil {
			return err
		}
		return scaffold.Close()
	})
	if err != nil {
		return "", err
	}
	work := s.Work
	work.Isolation = api.IsolationBubblewrap // only its network is used, and nothing runs in it
	sandbox, _, err := s.Provisioner.CreateForStep(ctx, work, empty, nil, network.Env{})
	if err != nil {
		return "", err
	}
	defer sandbox.Close()
	defer s.noteBlocked(sandbox.Link)
	transport := &http.Transport{DialContext: sandbox.Link.DialFromInside, DisableCompression: true}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", mistakef("the URL is malformed")
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return "", mistakef("the download failed: %w", failure.Err) // without the URL, whose query may hold a key
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", mistakef("the download failed with the status %d", response.StatusCode)
	}
	digester := algorithm.Digester()
	if err := save(name, io.TeeReader(response.Body, digester.Hash()), s.limited(meter)); err != nil {
		return "", err
	}
	if modified, err := http.ParseTime(response.Header.Get("Last-Modified")); err == nil {
		_ = os.Chtimes(name, time.Time{}, modified) // it has no bearing on the content
	}
	return digester.Digest().String(), nil
}

func save(name string, body io.Reader, meter oci.Meter) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fileMistake(err, filepath.Dir(name))
	}
	defer file.Close()
	const chunkBytes = 1 << 20
	for {
		n, err := io.CopyN(file, body, chunkBytes)
		if refusal := meter.Reserve(n); refusal != nil || errors.Is(err, io.EOF) {
			return refusal
		} else if err != nil {
			return fileMistake(fmt.Errorf("the download broke off: %w", err), name)
		}
	}
}
