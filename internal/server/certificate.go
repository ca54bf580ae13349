package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/text"
)

// A keyPair is read again every minute, so that a renewed certificate needs no restart.
type keyPair struct {
	certificateFile, keyFile string

	mu       sync.Mutex
	loaded   *tls.Certificate
	loadedAt time.Time
}

func (k *keyPair) load() error {
	k.loadedAt = time.Now()
	certificate, err := readPEM(k.certificateFile)
	if err != nil {
		return err
	}
	key, err := readPEM(k.keyFile)
	if err != nil {
		return err
	}
	loaded, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return fmt.Errorf("cannot use %s with %s: %w", k.certificateFile, k.keyFile, err)
	}
	k.loaded = &loaded
	return nil
}

// readPEM takes out byte order marks, since the PEM decoder silently skips a block that follows one.
func readPEM(file string) ([]byte, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	lines, err := text.FromFile(content)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file, err)
	}
	return []byte(lines), nil
}

func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.loadedAt) > time.Minute {
		if err := k.load(); err != nil {
			slog.Error("cannot read the certificate again; the old one stays in use", "error", err)
		}
	}
	return k.loaded, nil
}
