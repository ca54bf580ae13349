package sshaccess

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/pem"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
)

const minRSABits = 2048

// Keys are the server's own. They are the same after a restart, and on every node of a cluster.
type Keys struct {
	// Host proves the server to clients.
	Host ssh.Signer
	// Node is the key with which one node passes a connection on to another.
	Node ssh.Signer

	tickets []byte
}

// NewKeys derives the keys from a secret.
func NewKeys(secret []byte) Keys {
	derive := func(purpose string) []byte {
		key, _ := hkdf.Key(sha256.New, secret, nil, purpose, ed25519.SeedSize) // only a longer one can fail
		return key
	}
	signer := func(purpose string) ssh.Signer {
		signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(derive(purpose))) // it knows this type
		return signer
	}
	return Keys{Host: signer("host"), Node: signer("node"), tickets: derive("tickets")}
}

// IsNode reports whether a key is the one of the cluster's nodes.
func (k Keys) IsNode(key ssh.PublicKey) bool {
	return bytes.Equal(key.Marshal(), k.Node.PublicKey().Marshal())
}

// newClientKey returns a public key, and its private key as the text of a file.
func newClientKey() (ssh.PublicKey, string, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, "", err
	}
	key, err := ssh.NewPublicKey(public)
	return key, string(pem.EncodeToMemory(block)), err
}

// parseClientKey reads a .pub file. Its errors repeat none of the text, which may be a private key.
func parseClientKey(text string) (ssh.PublicKey, error) {
	key, _, options, rest, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil || len(options) > 0 || len(bytes.TrimSpace(rest)) > 0 {
		return nil, api.Errorf(api.InvalidArgument,
			`public_key is not one public key; pass the line of a .pub file, such as "ssh-ed25519 AAAA..."`)
	}
	if !isStrongPlainKey(key) {
		return nil, api.Errorf(api.InvalidArgument, "public_key is a certificate, a DSA key or an RSA key of fewer "+
			`than %d bits; make another with "ssh-keygen -t ed25519", or leave it out`, minRSABits)
	}
	return key, nil
}

func isStrongPlainKey(key ssh.PublicKey) bool {
	if _, isCertificate := key.(*ssh.Certificate); isCertificate || key.Type() == "ssh-dss" {
		return false
	}
	if wrapped, ok := key.(ssh.CryptoPublicKey); ok {
		if public, isRSA := wrapped.CryptoPublicKey().(*rsa.PublicKey); isRSA {
			return public.N.BitLen() >= minRSABits
		}
	}
	return true
}

func formatPublicKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}
