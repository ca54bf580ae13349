package certs

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
)

func newCertificate(t testing.TB) []byte {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return certificate
}

func TestOnlyWholeCertificatesAreRead(t *testing.T) {
	a, b := newCertificate(t), newCertificate(t)
	block := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	both := block("CERTIFICATE", a) + block("CERTIFICATE", b)
	for name, text := range map[string]string{
		"plain":            both,
		"CRLF and a BOM":   "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(block("CERTIFICATE", a)) + strings.TrimSpace(block("CERTIFICATE", b)),
		"a key":            block("PRIVATE KEY", newCertificate(t)) + "# note\n" + both,
		"a damaged one":    block("CERTIFICATE", a[:100]) + block("CERTIFICATE", b)[:200] + "\n" + both,
	} {
		var written []byte
		ReadPEM(strings.NewReader(text), func(certificate []byte) { written = AppendPEM(written, certificate) })
		if string(written) != both {
			t.Errorf("%s: got\n%s", name, written)
		}
	}
}

func TestJavaStoreIsReadBack(t *testing.T) {
	var want, got [][]byte
	for range 300 { // which take several buffers
		want = append(want, newCertificate(t))
	}
	var store bytes.Buffer
	err := WriteJavaStore(&store, func(add func([]byte)) {
		for _, certificate := range want {
			add(certificate)
		}
	})
	rest, parseErr := asn1.Unmarshal(store.Bytes(), new(asn1.RawValue))
	if err != nil || parseErr != nil || len(rest) > 0 {
		t.Fatal(err, parseErr, len(rest))
	}
	ReadJavaStore(&store, func(certificate []byte) { got = append(got, bytes.Clone(certificate)) })
	if !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got %d certificates that are not the %d added", len(got), len(want))
	}
}

func FuzzReadJavaStore(f *testing.F) {
	f.Add(newCertificate(f))
	f.Add([]byte("\x30\x83\xff\xff\xff\x30\x84"))
	f.Fuzz(func(t *testing.T, store []byte) {
		ReadJavaStore(bytes.NewReader(store), func(certificate []byte) {
			if !bytes.Contains(store, certificate) {
				t.Error("a certificate is not from the store")
			}
		})
	})
}
