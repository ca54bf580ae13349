package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// worldCertificate is good for the world's names and its public address. Servers trust it by SSL_CERT_FILE.
var worldCertificate tls.Certificate

func trustTestAuthority() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	until := time.Now().Add(24 * time.Hour)
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "The world's authority"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte{1},
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "world.test"}, NotBefore: root.NotBefore, NotAfter: until,
		DNSNames: []string{"*.world.test"}, IPAddresses: []net.IP{net.ParseIP(publicAddress)},
	}
	encodedRoot, rootErr := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	encodedLeaf, leafErr := x509.CreateCertificate(rand.Reader, leaf, root, key.Public(), key)
	worldCertificate = tls.Certificate{Certificate: [][]byte{encodedLeaf}, PrivateKey: key}
	file := filepath.Join(scratch, "authority.pem")
	return errors.Join(rootErr, leafErr, os.Setenv("SSL_CERT_FILE", file),
		os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encodedRoot}), 0o644))
}

// A site is a web server on the internet, with a name of its own.
type site struct{ name, port, url string }

func newSite(t *testing.T, scheme string, handler http.Handler) site {
	t.Helper()
	listener, port := listenOnInternet(t)
	web := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{Certificates: []tls.Certificate{worldCertificate}}}
	t.Cleanup(func() { web.Close() })
	go func() {
		if scheme == "https" {
			_ = web.ServeTLS(listener, "", "")
		} else {
			_ = web.Serve(listener)
		}
	}()
	name := newName(publicAddress)
	return site{name, port, scheme + "://" + name + ":" + port}
}

func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// newEchoServer returns the port of a server that greets, then sends back what it gets.
func newEchoServer(t *testing.T) string {
	t.Helper()
	listener, port := listenOnInternet(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("hello\n"), conn))
			}()
		}
	}()
	return port
}

// newRepository makes a bare repository with one commit, of the given files, in a folder of its own.
func newRepository(t *testing.T, owner mode, files map[string]string) string {
	t.Helper()
	testenv.NeedPrograms(t, "git")
	folder := owner.folder(t)
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o644))
	}
	gitIn(t, owner, folder, `git init -q -b main && git add . && git -c user.name=test -c user.email=test@world.test commit -qm first &&
		git clone -q --bare . repository.git && git -C repository.git config http.receivepack true`)
	return filepath.Join(folder, "repository.git")
}

func gitIn(t *testing.T, owner mode, folder, script string) string {
	t.Helper()
	command := owner.command("sh", "-c", `cd "$0" && `+script, folder)
	command.Env = append(command.Env, "HOME="+folder)
	result := finish(t, command)
	equal(t, script+" "+result.stderr, result.status, 0)
	return result.stdout
}

// gitHandler serves /repository.git to those who give the password, if there is one.
func gitHandler(t *testing.T, repository, password string) http.HandlerFunc {
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git"))(t), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(repository), "GIT_HTTP_EXPORT_ALL=1"},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}
}

var withNetwork = api.Reach{Network: new(true)}

// allow gives the project the grant for a network, and a policy.
func (s *server) allow(t *testing.T, hosts ...string) {
	t.Helper()
	s.grant(t, api.GrantEgress, api.SetGrantRequest{})
	must(s.admin(t).SetNetwork(t.Context(), api.SetNetworkRequest{InProject: s.project, Network: api.Network{AllowHosts: hosts}}))(t)
}

// online rents a sandbox that has a network.
func (s *server) online(t *testing.T, env map[string]string) box {
	t.Helper()
	testenv.NeedPrograms(t, "curl", "python3")
	return s.rent(t, api.CreateSandboxRequest{Reach: withNetwork, Env: env})
}

// eachClient checks that programs with their own ideas of DNS and TLS each get an answer, with $S as their bearer token.
func (b box) eachClient(t *testing.T, url, want string) {
	t.Helper()
	program := must(os.ReadFile(must(fetchProgram())(t)))(t)
	equal(t, "the upload", b.http(t, "PUT", b.rawPath("/tmp/fetch")+"&mode=0755", string(program)).StatusCode, 200)
	clients := []string{
		`curl -sS -H "Authorization: Bearer $S"`, `curl -sS --http1.1 -H "Authorization: Bearer $S"`, "/tmp/fetch",
		`python3 -c 'import os, sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.getenv("S", "")})).read().decode(), end="")'`,
	}
	// Another user may be unable to read root's Node.
	if b.mode == ownMode() {
		testenv.NeedPrograms(t, "node")
		clients = append(clients, `node -e 'fetch(process.argv[1], {headers: {Authorization: "Bearer " + process.env.S}}).then(r => r.text()).then(t => process.stdout.write(t))'`)
	}
	for _, client := range clients {
		equal(t, client, b.sh(t, client+" "+url), want)
	}
}
