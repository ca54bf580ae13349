package image

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// browserPolicy has Chromium trust the server's authorities. It reads neither the system's nor any variable.
const browserPolicy = guestapi.OwnFolder + "/browser-policy.json"

// browserPolicyLinks are where each build of Chromium looks for it.
var browserPolicyLinks = []string{
	"/etc/chromium/policies/managed/sublet.json",
	"/etc/opt/chrome/policies/managed/sublet.json",
	"/etc/opt/chrome_for_testing/policies/managed/sublet.json",
}

// addBrowserPolicy is for a generated layer that has its authorities.
func addBrowserPolicy(root string) error {
	authorities, err := os.ReadFile(root + guestapi.AuthorityPath)
	if err != nil {
		return err
	}
	var policy struct{ CACertificates [][]byte }
	for block, rest := pem.Decode(authorities); block != nil; block, rest = pem.Decode(rest) {
		policy.CACertificates = append(policy.CACertificates, block.Bytes)
	}
	content, err := json.Marshal(policy)
	errs := []error{err, os.WriteFile(root+browserPolicy, content, 0o644)}
	for _, link := range browserPolicyLinks {
		errs = append(errs, os.MkdirAll(filepath.Dir(root+link), 0o755), os.Symlink(browserPolicy, root+link))
	}
	return errors.Join(errs...)
}
