package server

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sublet-sh/sublet/internal/node/network/intercept"
	"github.com/sublet-sh/sublet/internal/state"
)

// nodeKeyFile holds what this machine's own keys derive from.
// On a single machine it matters only to live sandboxes and to SSH clients, so no backup has it.
const nodeKeyFile = "node.key"

type nodeKeys struct {
	authority *intercept.Authority
	links     []byte
	ssh       []byte
	// folder tells this state folder from any other, and is no secret.
	folder string
}

func loadNodeKeys(folder state.Folder) (keys nodeKeys, err error) {
	secret, err := folder.ReadLine(nodeKeyFile)
	if errors.Is(err, fs.ErrNotExist) {
		secret = rand.Text() + rand.Text()
		err = folder.WriteLine(nodeKeyFile, secret)
	}
	if err != nil {
		return keys, err
	}
	if len(secret) < sha256.Size {
		return keys, fmt.Errorf("%s is damaged; delete it, "+
			"which voids the links to ports and live sandboxes' placeholders, changes the SSH host key, "+
			"and in a cluster makes the node's live work lost", folder.Path(nodeKeyFile))
	}
	derive := func(purpose string) []byte {
		key, _ := hkdf.Key(sha256.New, []byte(secret), nil, purpose, sha256.Size) // only a longer one can fail
		return key
	}
	keys.links = derive("links to ports")
	keys.ssh = derive("SSH access")
	keys.folder = hex.EncodeToString(derive("name of the folder")[:16])
	keys.authority, err = intercept.NewAuthority(derive("relay authority"))
	return keys, err
}
