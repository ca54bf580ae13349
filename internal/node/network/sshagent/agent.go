// Package sshagent is an SSH agent that lists one key and signs with it.
//
// It refuses every other request unread, so a sandbox can neither add a key for
// the server to parse, nor lock or change the agent.
package sshagent

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

const maxRequestBytes = 256 << 10 // as in OpenSSH's agent

// The messages of the protocol. The first byte of each says which it is.
const (
	failure     = 5
	listRequest = 11
)

type (
	listReply struct {
		Count   uint32 `sshtype:"12"`
		Key     []byte
		Comment string
	}
	signRequest struct {
		Key   []byte `sshtype:"13"`
		Data  []byte
		Flags uint32
	}
	signReply struct {
		Signature []byte `sshtype:"14"`
	}
)

// An Agent answers for one key.
type Agent struct {
	Comment string
	// Key is asked at each request. An error refuses the request.
	Key func() (ssh.Signer, error)
	// Approve is told what a signature is for, before it is made. An error refuses it.
	Approve func(purpose string) error
}

// Serve answers requests until the connection ends or breaks the protocol.
func (a Agent) Serve(conn net.Conn) {
	defer conn.Close()
	for {
		var length uint32
		if binary.Read(conn, binary.BigEndian, &length) != nil || length > maxRequestBytes {
			return
		}
		request := make([]byte, length)
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		reply, err := a.answer(request)
		if err != nil {
			reply = []byte{failure}
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)); err != nil {
			return
		}
	}
}

func (a Agent) answer(request []byte) ([]byte, error) {
	var sign signRequest
	lists := slices.Equal(request, []byte{listRequest})
	if !lists && ssh.Unmarshal(request, &sign) != nil {
		return nil, errors.ErrUnsupported
	}
	key, err := a.Key()
	if err != nil {
		return nil, err
	}
	public := key.PublicKey().Marshal()
	if lists {
		return ssh.Marshal(listReply{1, public, a.Comment}), nil
	}
	signer, ok := key.(ssh.AlgorithmSigner)
	if !ok || !slices.Equal(sign.Key, public) {
		return nil, errors.New("no such key")
	}
	if err := a.Approve(purposeOf(sign.Data)); err != nil {
		return nil, err
	}
	algorithm := algorithmFor(key.PublicKey(), agent.SignatureFlags(sign.Flags))
	signature, err := signer.SignWithAlgorithm(rand.Reader, sign.Data, algorithm)
	if err != nil {
		return nil, err
	}
	return ssh.Marshal(signReply{ssh.Marshal(signature)}), nil
}

func algorithmFor(key ssh.PublicKey, flags agent.SignatureFlags) string {
	switch {
	case key.Type() == ssh.KeyAlgoRSA && flags&agent.SignatureFlagRsaSha512 != 0:
		return ssh.KeyAlgoRSASHA512
	case key.Type() == ssh.KeyAlgoRSA && flags&agent.SignatureFlagRsaSha256 != 0:
		return ssh.KeyAlgoRSASHA256
	}
	return key.Type()
}

// purposeOf tells a login (RFC 4252) from a signature of a commit or a file (SSHSIG).
func purposeOf(data []byte) string {
	var file struct {
		Magic     [6]byte
		Namespace string
		Rest      []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(data, &file) == nil && string(file.Magic[:]) == "SSHSIG" {
		return "a signature for " + file.Namespace
	}
	var login struct {
		Session []byte
		Message byte
		User    string
		Rest    []byte `ssh:"rest"`
	}
	const loginRequest = 50
	if ssh.Unmarshal(data, &login) == nil && login.Message == loginRequest {
		return "a login as " + login.User
	}
	return "unknown data"
}
