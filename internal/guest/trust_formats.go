package guest

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"

	"github.com/sublet-sh/sublet/internal/guest/certs"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// maxTrustSourceBytes is how much is read of one of the sandbox's files. The usual bundle has a tenth of it.
const maxTrustSourceBytes = 2 << 20

// A trustFormat says how to make a file from one of Sublet's and those of the sandbox's own that exist.
type trustFormat struct {
	name  string
	write func(to io.Writer, ours string, own []*os.File) error
	// isVerbatim says that the copy has more of its source than certificates, and so may hold a password.
	isVerbatim bool
}

var (
	mergedBundle    = &trustFormat{name: "bundle.pem", write: writeBundle}
	mergedJavaStore = &trustFormat{name: "cacerts.p12", write: writeJavaStoreOrUsual}
	ownJavaStore    = &trustFormat{name: "cacerts.p12", write: writeJavaStore}
	wgetSettings    = &trustFormat{name: "wgetrc", write: writeWgetSettings, isVerbatim: true}
	aptSettings     = &trustFormat{name: "apt.conf", write: writeAptSettings}
)

var (
	// errNothingToAdd means that Sublet's file serves as it is.
	errNothingToAdd = errors.New("the sandbox has no further authority")
	errNoJavaStore  = errors.New("no store of Java's can be read")
)

func fromStart(file *os.File) io.Reader { return io.NewSectionReader(file, 0, maxTrustSourceBytes) }

// A certificateSet has the hashes of certificates.
type certificateSet struct {
	seed maphash.Seed
	sums map[uint64]bool
}

func newCertificateSet() certificateSet { return certificateSet{maphash.MakeSeed(), map[uint64]bool{}} }

// add reports whether a certificate is new.
func (s certificateSet) add(certificate []byte) bool {
	before := len(s.sums)
	s.sums[maphash.Bytes(s.seed, certificate)] = true
	return len(s.sums) > before
}

func isSameContent(a, b *os.File) bool {
	var bufferA, bufferB [8 << 10]byte
	for offset := int64(0); offset < maxTrustSourceBytes; offset += int64(len(bufferA)) {
		n, errA := a.ReadAt(bufferA[:], offset)
		m, errB := b.ReadAt(bufferB[:], offset)
		if isSame := bytes.Equal(bufferA[:n], bufferB[:m]); !isSame || errA != nil || errB != nil {
			return isSame && errors.Is(errA, io.EOF) && errors.Is(errB, io.EOF)
		}
	}
	return false
}

func writeBundle(to io.Writer, ours string, own []*os.File) error {
	base, err := os.Open(ours)
	if err != nil {
		return err
	}
	defer base.Close()
	// So it is on the host image, which then takes no parsing.
	if !slices.ContainsFunc(own, func(source *os.File) bool { return !isSameContent(source, base) }) {
		return errNothingToAdd
	}
	known := newCertificateSet()
	certs.ReadPEM(fromStart(base), func(certificate []byte) { known.add(certificate) })
	var text []byte
	for _, source := range own {
		certs.ReadPEM(fromStart(source), func(certificate []byte) {
			if known.add(certificate) && err == nil {
				text = certs.AppendPEM(text[:0], certificate)
				_, err = to.Write(text)
			}
		})
	}
	if text == nil {
		return errNothingToAdd
	}
	_, copyErr := io.Copy(to, base)
	return errors.Join(err, copyErr)
}

// writeJavaStore refuses a store that is encrypted, which Java then keeps as it is.
func writeJavaStore(to io.Writer, ours string, own []*os.File) error {
	if !hasJavaCertificate(own) {
		return errNoJavaStore
	}
	return mergeForJava(to, ours, own)
}

// writeJavaStoreOrUsual also serves a Java that is yet to be installed.
func writeJavaStoreOrUsual(to io.Writer, ours string, own []*os.File) error {
	if !hasJavaCertificate(own) {
		ours = guestapi.BundlePath
	}
	return mergeForJava(to, ours, own)
}

func hasJavaCertificate(stores []*os.File) (found bool) {
	for _, store := range stores {
		certs.ReadJavaStore(io.LimitReader(fromStart(store), 16<<10), func([]byte) { found = true })
	}
	return found
}

func mergeForJava(to io.Writer, bundle string, stores []*os.File) error {
	base, err := os.Open(bundle)
	if err != nil {
		return err
	}
	defer base.Close()
	return certs.WriteJavaStore(to, func(add func([]byte)) {
		known := newCertificateSet()
		addOnce := func(certificate []byte) {
			if known.add(certificate) {
				add(certificate)
			}
		}
		for _, store := range stores {
			certs.ReadJavaStore(fromStart(store), addOnce)
		}
		certs.ReadPEM(fromStart(base), addOnce)
	})
}

func writeWgetSettings(to io.Writer, bundle string, own []*os.File) error {
	_, err := io.WriteString(to, "ca_certificate = "+bundle+"\n")
	if err == nil && len(own) > 0 {
		_, err = io.Copy(to, fromStart(own[0]))
	}
	return err
}

func writeAptSettings(to io.Writer, bundle string, _ []*os.File) error {
	_, err := io.WriteString(to, `Acquire::https::CAInfo "`+bundle+"\";\n")
	return err
}
