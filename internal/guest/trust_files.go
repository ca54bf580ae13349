package guest

import (
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guest/certs"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// maxTrustFiles bounds the copies, of which each new value of a variable makes one. The longest unused goes first.
	maxTrustFiles = 24
	// maxTrustSourceBytes is how much is read of one of the sandbox's files. The usual bundle has a tenth of it.
	maxTrustSourceBytes = 2 << 20
)

// A trustFormat says how to make a file from one of Sublet's and those of the sandbox's own that exist.
type trustFormat struct {
	name  string
	write func(to io.Writer, ours string, own []io.Reader) error
}

var (
	mergedBundle    = &trustFormat{"bundle.pem", writeBundle}
	mergedJavaStore = &trustFormat{"cacerts.p12", writeJavaStoreOrUsual}
	ownJavaStore    = &trustFormat{"cacerts.p12", writeJavaStore}
	wgetSettings    = &trustFormat{"wgetrc", writeWgetSettings}
	aptSettings     = &trustFormat{"apt.conf", writeAptSettings}
)

var (
	// errNothingToAdd means that Sublet's file serves as it is.
	errNothingToAdd = errors.New("the sandbox has no further authority")
	errNoJavaStore  = errors.New("no store of Java's can be read")
)

// A trustFile is a file in [guestapi.TrustFolder], and what it is made from.
type trustFile struct {
	path   string
	format *trustFormat
	reader account
	ours   string
	own    []string

	made     bool
	versions []sourceVersion // of own, when it was made
	err      error
}

type sourceVersion struct {
	device, inode uint64
	size          int64
	changed       unix.Timespec
}

type trustFiles struct {
	recent []*trustFile // the last used is last
	count  int
}

// get returns the path of a file that is up to date. The sandbox's own files are read with the account's rights.
func (t *trustFiles) get(format *trustFormat, reader account, ours string, own ...string) (string, error) {
	i := slices.IndexFunc(t.recent, func(f *trustFile) bool {
		return f.format == format && f.reader.uid == reader.uid && f.ours == ours && slices.Equal(f.own, own)
	})
	var f *trustFile
	if i >= 0 {
		f = t.recent[i]
		t.recent = slices.Delete(t.recent, i, i+1)
	} else {
		t.count++
		path := guestapi.TrustFolder + "/" + strconv.Itoa(t.count) + "-" + format.name
		f = &trustFile{path: path, format: format, reader: reader, ours: ours, own: own}
	}
	if t.recent = append(t.recent, f); len(t.recent) > maxTrustFiles {
		_ = os.Remove(t.recent[0].path) // it may never have been made
		t.recent = slices.Delete(t.recent, 0, 1)
	}
	f.update()
	return f.path, f.err
}

func (t *trustFiles) refresh() {
	for _, f := range t.recent {
		f.update()
	}
}

func (f *trustFile) update() {
	var versions []sourceVersion
	var sources []*os.File
	defer func() { guestapi.CloseAll(sources) }()
	_ = f.reader.do(func() error {
		for _, name := range f.own {
			file, _, err := openRegular(name, os.O_RDONLY)
			if err != nil {
				continue
			}
			var stat unix.Stat_t
			_ = unix.Fstat(int(file.Fd()), &stat) // which has just worked
			if version := (sourceVersion{stat.Dev, stat.Ino, stat.Size, stat.Ctim}); slices.Contains(versions, version) {
				file.Close() // a link to an earlier one
			} else {
				versions, sources = append(versions, version), append(sources, file)
			}
		}
		return nil
	})
	if f.made && slices.Equal(versions, f.versions) {
		return
	}
	f.versions, f.err = versions, f.replace(sources)
	f.made = f.err == nil || errors.Is(f.err, errNoJavaStore)
}

// replace changes the file in one step, since programs may be reading it.
func (f *trustFile) replace(sources []*os.File) error {
	var own []io.Reader
	for _, file := range sources {
		own = append(own, io.LimitReader(file, maxTrustSourceBytes))
	}
	next := f.path + ".new"
	_ = os.Remove(next) // the sandbox's root can put a link there
	defer os.Remove(next)
	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	err = f.format.write(file, f.ours, own)
	if err = errors.Join(err, file.Close()); errors.Is(err, errNothingToAdd) {
		err = errors.Join(os.Remove(next), os.Symlink(f.ours, next))
	}
	if err != nil {
		return err
	}
	return os.Rename(next, f.path)
}

// once returns a function that passes each certificate on only the first time.
func once(found func([]byte)) func([]byte) {
	seed, seen := maphash.MakeSeed(), map[uint64]bool{}
	return func(certificate []byte) {
		if sum := maphash.Bytes(seed, certificate); !seen[sum] {
			seen[sum] = true
			found(certificate)
		}
	}
}

func readPEMFile(name string, found func([]byte)) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	certs.ReadPEM(file, found)
	return nil
}

func writeBundle(to io.Writer, ours string, own []io.Reader) error {
	var text []byte
	var writeErr error
	isOwn, hasOwn := false, false
	add := once(func(certificate []byte) {
		if isOwn && writeErr == nil {
			hasOwn = true
			text = certs.AppendPEM(text[:0], certificate)
			_, writeErr = to.Write(text)
		}
	})
	base, err := os.Open(ours)
	if err != nil {
		return err
	}
	defer base.Close()
	certs.ReadPEM(base, add)
	isOwn = true
	for _, source := range own {
		certs.ReadPEM(source, add)
	}
	if !hasOwn {
		return errNothingToAdd
	}
	_, err = io.Copy(to, io.NewSectionReader(base, 0, 1<<62))
	return errors.Join(writeErr, err)
}

// writeJavaStore refuses a store that is encrypted, which Java then keeps as it is.
func writeJavaStore(to io.Writer, ours string, own []io.Reader) error {
	return writeJavaStoreOr(to, ours, own, func(func([]byte)) error { return errNoJavaStore })
}

// writeJavaStoreOrUsual also serves a Java that is yet to be installed.
func writeJavaStoreOrUsual(to io.Writer, ours string, own []io.Reader) error {
	return writeJavaStoreOr(to, ours, own, func(add func([]byte)) error { return readPEMFile(guestapi.BundlePath, add) })
}

func writeJavaStoreOr(to io.Writer, ours string, own []io.Reader, ifEmpty func(add func([]byte)) error) error {
	var store certs.JavaStore
	var content bytes.Buffer
	add := once(store.Add)
	for _, source := range own {
		content.Reset()
		if _, err := content.ReadFrom(source); err != nil {
			return err
		}
		certs.ReadJavaStore(content.Bytes(), add)
	}
	if _, bags := store.Parts(); len(bags) == 0 {
		if err := ifEmpty(add); err != nil {
			return err
		}
	}
	if err := readPEMFile(ours, add); err != nil {
		return err
	}
	head, bags := store.Parts()
	_, err := io.Copy(to, io.MultiReader(bytes.NewReader(head), bytes.NewReader(bags)))
	return err
}

func writeWgetSettings(to io.Writer, bundle string, own []io.Reader) error {
	if _, err := io.WriteString(to, "ca_certificate = "+bundle+"\n"); err != nil {
		return err
	}
	_, err := io.Copy(to, io.MultiReader(own...))
	return err
}

func writeAptSettings(to io.Writer, bundle string, _ []io.Reader) error {
	_, err := io.WriteString(to, `Acquire::https::CAInfo "`+bundle+"\";\n")
	return err
}
