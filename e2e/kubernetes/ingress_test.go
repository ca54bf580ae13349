//go:build kubernetes

package kubernetes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// startIngress runs a controller beside the cluster, and returns a client for which every name leads there.
func startIngress(t *testing.T) *http.Client {
	const address = "127.0.0.1:443"
	trusted := x509.NewCertPool()
	for secret, name := range map[string]string{"api": "sublet.example", "apps": "*.apps.example"} {
		key, certificate := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "certificate")
		run(t, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN="+secret, "-addext", "subjectAltName=DNS:"+name, "-keyout", key, "-out", certificate)
		run(t, "kubectl", "create", "secret", "tls", secret, "--key", key, "--cert", certificate)
		encoded, err := os.ReadFile(certificate)
		succeeded(t, err)
		trusted.AppendCertsFromPEM(encoded)
	}
	controller := exec.CommandContext(t.Context(), "traefik", "--providers.kubernetesingress", "--global.checknewversion=false",
		"--entrypoints.secure.address="+address, "--entrypoints.secure.http.tls", "--log.filepath=logs/ingress", "--log.level=INFO")
	succeeded(t, controller.Start())
	t.Cleanup(func() { _ = controller.Wait() }) // it has been killed
	return &http.Client{Timeout: web.Timeout, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: trusted},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
}

func (r *release) callThroughIngress(t *testing.T) {
	outside, err := client.New("https://sublet.example", r.token)
	succeeded(t, err)
	outside.HTTPClient, outside.Retry = startIngress(t), client.Retry{}
	eventually(t, "the ingress answers", func() bool {
		_, err := outside.Identity(t.Context())
		return err == nil
	})
	sandbox := r.rent(t, first, "")
	caller{Client: outside}.sh(t, sandbox, "echo hello >index.html; busybox httpd -p 8000")
	link, err := outside.PortURL(t.Context(), api.PortURLRequest{InPort: api.InPort{InSandbox: sandbox, Port: 8000}})
	succeeded(t, err)
	// The controller takes the pods in turn.
	for range 4 {
		_, page := get(t, outside.HTTPClient, link.URL, "")
		same(t, "a link to its port", page, "hello\n")
	}
}
