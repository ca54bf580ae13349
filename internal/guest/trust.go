package guest

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/guest/certs"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// trust has commands trust the relay's authority beside the ones that they would trust in a container.
// It changes none of the image's files, which may become a layer: it sets variables that name merged copies.
var trust trustState

type trustState struct {
	mu sync.Mutex
	// begun is false until the sandbox has a network or a placeholder.
	begun, intercepted bool
	// hasPrivate says that the operator has named authorities of their own.
	hasPrivate bool
	files      trustFiles
}

// ownOnlyVariables name a bundle too. They get no default, which would overrule the program's settings.
var ownOnlyVariables = []string{"npm_config_cafile", "NPM_CONFIG_CAFILE", "YARN_HTTPS_CA_FILE_PATH", "COMPOSER_CAFILE"}

func (t *trustState) begin(r *guestapi.Trust) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.intercepted = t.intercepted || r.Intercepted
	if t.begun {
		return
	}
	t.begun = true
	if file, err := os.Open(guestapi.AuthorityPath); err == nil {
		defer file.Close()
		count := 0
		certs.ReadPEM(file, func([]byte) { count++ })
		t.hasPrivate = count > 1
	}
}

// refresh brings the copies up to date with the sandbox's own authorities.
func (t *trustState) refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.files.refresh()
}

// addTo gives the variables to a command that is about to start. If a copy cannot be made, it goes without that.
func (t *trustState) addTo(env map[string]string, a account, cwd string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.begun {
		return
	}
	// ownFile returns the file that a variable names, unless that is one of ours, which sudo has passed on.
	ownFile := func(name string) string {
		if file := env[name]; file != "" && !strings.HasPrefix(file, guestapi.OwnFolder+"/") {
			return within(cwd, file)
		}
		return ""
	}
	// A program may prefer one of our defaults to the variable that the image has set for it.
	sources := slices.Clone(guestapi.SystemBundles)
	for _, name := range guestapi.BundleVariables {
		if file := ownFile(name); file != "" && !slices.Contains(sources, file) {
			sources = append(sources, authorityFiles(a, file)...)
		}
	}
	bundle, err := t.files.get(mergedBundle, a, guestapi.BundlePath, sources...)
	if err != nil {
		bundle = guestapi.BundlePath
	}
	// Otherwise a variable keeps its value, since a script may write to that file.
	if t.intercepted {
		for _, name := range slices.Concat(guestapi.BundleVariables, guestapi.ExtraVariables, ownOnlyVariables) {
			if file := ownFile(name); file != "" {
				t.set(env, name, mergedBundle, a, guestapi.AuthorityPath, authorityFiles(a, file)...)
			}
		}
	}
	for name, value := range guestapi.TrustDefaults(bundle) {
		if _, given := env[name]; !given {
			env[name] = value
		}
	}
	// With GnuTLS, wget and apt have a variable only for a file of settings.
	if own := ownFile("SYSTEM_WGETRC"); own != "" {
		t.set(env, "SYSTEM_WGETRC", wgetSettings, a, bundle, own)
	} else if env["SYSTEM_WGETRC"] == "" {
		t.set(env, "SYSTEM_WGETRC", wgetSettings, a, bundle, "/etc/wgetrc")
	}
	// These two then ignore the system's list, and Java prints a line as it starts, so they get ours only for a reason.
	if t.intercepted || t.hasPrivate {
		if env["APT_CONFIG"] == "" {
			t.set(env, "APT_CONFIG", aptSettings, a, bundle)
		}
		t.addJavaStore(env, a, cwd)
	}
}

func (t *trustState) set(env map[string]string, name string, f *trustFormat, a account, ours string, own ...string) {
	if file, err := t.files.get(f, a, ours, own...); err == nil {
		env[name] = file
	}
}

// maxFolderEntries bounds what is read of a folder of authorities. The usual one has 300.
const maxFolderEntries = 1000

// authorityFiles returns the file that a variable names or, since some programs take a folder, those in that.
// They are the ones that OpenSSL would find, by a hash such as 0123abcd.0.
func authorityFiles(a account, name string) []string {
	var entries []string
	err := a.do(func() error {
		folder, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err == nil {
			defer folder.Close()
			entries, _ = folder.Readdirnames(maxFolderEntries) // an empty one has no authority
		}
		return err
	})
	if err != nil {
		return []string{name}
	}
	var files []string
	for _, entry := range slices.Sorted(slices.Values(entries)) {
		if isHash, _ := path.Match("????????.[0-9]", entry); isHash {
			files = append(files, name+"/"+entry)
		}
	}
	return files
}

const (
	javaOptions     = "JAVA_TOOL_OPTIONS"
	javaStoreOption = "-Djavax.net.ssl.trustStore="
)

func (t *trustState) addJavaStore(env map[string]string, a account, cwd string) {
	format, sources := mergedJavaStore, javaStores(env, a, cwd)
	for option := range strings.FieldsSeq(env[javaOptions]) {
		if file, found := strings.CutPrefix(option, javaStoreOption); found {
			format, sources = ownJavaStore, []string{within(cwd, file)}
		}
	}
	if strings.HasPrefix(sources[0], guestapi.OwnFolder+"/") {
		return
	}
	if store, err := t.files.get(format, a, guestapi.AuthorityPath, sources...); err == nil {
		// Of two settings, Java takes the later.
		env[javaOptions] = strings.TrimSpace(env[javaOptions] + " " + javaStoreOption + store)
	}
}

// javaStores returns the places where the command's Java may keep its authorities.
func javaStores(env map[string]string, a account, cwd string) []string {
	stores := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}
	var homes []string
	if home := env["JAVA_HOME"]; home != "" {
		homes = append(homes, home)
	}
	_ = a.do(func() error {
		program, err := filepath.EvalSymlinks(lookPath("java", env["PATH"], cwd))
		if err == nil && path.IsAbs(program) {
			homes = append(homes, path.Dir(path.Dir(program)))
		}
		return nil
	})
	for _, home := range slices.Compact(homes) {
		for _, store := range []string{"lib/security/cacerts", "lib/security/jssecacerts", "jre/lib/security/cacerts"} {
			stores = append(stores, within(cwd, home+"/"+store))
		}
	}
	return stores
}

func within(cwd, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return cwd + "/" + name
}
