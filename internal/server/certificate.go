package server

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"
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
	loaded, err := tls.LoadX509KeyPair(k.certificateFile, k.keyFile)
	if err == nil {
		k.loaded = &loaded
	}
	return err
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
