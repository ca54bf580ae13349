package cluster

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyTheSameSecretConnects(t *testing.T) {
	newMesh := func(secret byte) *Mesh {
		m, err := NewMesh(bytes.Repeat([]byte{secret}, 32))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { m.Close() })
		return m
	}
	own, trusting := newMesh(1), newMesh(2)
	trusting.config.VerifyConnection = func(tls.ConnectionState) error { return nil }
	go func() {
		_ = http.Serve(own, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	}()
	for _, outer := range []*httptest.Server{httptest.NewServer(own), httptest.NewTLSServer(own)} {
		defer outer.Close()
		ask := func(from *Mesh) (int, error) {
			reply, err := (&http.Client{Transport: from.Transport}).Get(outer.URL)
			if err != nil {
				return 0, err
			}
			return reply.StatusCode, reply.Body.Close()
		}
		if status, err := ask(newMesh(1)); status != http.StatusTeapot {
			t.Errorf("a node got %d, %v", status, err)
		}
		if _, err := ask(newMesh(2)); !errors.Is(err, ErrDial) {
			t.Errorf("another cluster's node would have sent its call: %v", err)
		}
		if status, err := ask(trusting); err == nil {
			t.Errorf("a stranger got %d", status)
		}
	}
}
