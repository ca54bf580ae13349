package image

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"slices"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// addTrust makes a generated layer trust what this process does, and the relay's authority.
func addTrust(root string, authority []byte) error {
	own := slices.Concat(certificatesIn(os.Getenv("SSL_CERT_FILE")), authority)
	var system []byte
	var errs []error
	for _, bundle := range guestapi.SystemBundles {
		if system == nil {
			system, _ = os.ReadFile(bundle)
		}
		// For programs that are started without the variables. A link would lead to the host's file.
		if copied, err := os.Lstat(root + bundle); err == nil && copied.Mode().IsRegular() && system != nil {
			errs = append(errs, os.WriteFile(root+bundle, slices.Concat(system, []byte("\n"), own), 0o644))
		}
	}
	return errors.Join(append(errs,
		os.Mkdir(root+guestapi.TrustFolder, 0o755),
		os.WriteFile(root+guestapi.AuthorityPath, own, 0o644),
		os.WriteFile(root+guestapi.BundlePath, slices.Concat(system, []byte("\n"), own), 0o644))...)
}

// certificatesIn returns the certificates in a file, and not any key beside them.
func certificatesIn(file string) (certificates []byte) {
	rest, _ := os.ReadFile(file)
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}
