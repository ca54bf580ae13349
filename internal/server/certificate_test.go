package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyPairAsPeopleSaveIt(t *testing.T) {
	public, private, keyErr := ed25519.GenerateKey(nil)
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, certificateErr, marshalErr); err != nil {
		t.Fatal(err)
	}
	onWindows := func(kind string, der []byte) string {
		return "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
	}
	save := func(name, content string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	pair := keyPair{
		certificateFile: save("chain.pem", strings.Repeat(onWindows("CERTIFICATE", certificate), 2)),
		keyFile:         save("key.pem", onWindows("PRIVATE KEY", key)),
	}
	if err := pair.load(); err != nil || len(pair.loaded.Certificate) != 2 {
		t.Fatalf("got %v, or not the whole chain", err)
	}
	pair.keyFile = save("key.pem", "\xff\xfe-\x00-\x00")
	if err := pair.load(); !strings.Contains(fmt.Sprint(err), "key.pem: it is in UTF-16") || pair.loaded == nil {
		t.Errorf("got %v, or lost the pair that worked", err)
	}
}
