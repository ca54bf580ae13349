package cli

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

const settingsFile = "../../docs/settings.md"

const settingsIntroduction = `<!-- Generated from the flags in internal/cli/serve.go, by settings_linux_test.go there. Change those, then run "make docs". -->

# Settings

Each flag of 'sublet serve' is also a variable, and the flag wins. An empty variable counts as unset. A change takes a restart.

A server that the CLI starts reads the variables. Unless they say otherwise, it has '--toolchains' on, and takes a free port if 7700 is taken.
[The package's service](install.md#the-package) reads them from '/etc/default/sublet'.

Lists are separated by commas. A size is like '512KiB' or '64MiB', and a duration like '30s' or '12h'; the '--keep-' flags also take days, as in '30d'.
`

// settingGroups gives each flag of "sublet serve" its place on the page.
var settingGroups = []struct{ title, flags, see string }{
	{"Listening", "listen tls-cert tls-key plain-http public-url port-domain max-rate oauth-documents",
		"[TLS](server.md#tls), [names and proxies](server.md#names-and-proxies), " +
			"[links to ports](network.md#ports) and [OAuth](oauth.md#limits)"},
	{"Sandboxes", "toolchains expose sudo first-host-id spares",
		"[what a sandbox sees](server.md#what-a-sandbox-sees), [sudo](images.md#sudo) and [what keeps projects apart](projects.md#what-keeps-projects-apart)"},
	{"Limits", "cpu-count memory-mb max-processes disk-mb hard-disk-limit workspace-mb snapshot-mb images-mb max-sandboxes max-jobs min-free-disk min-free-memory",
		"[limits](limits.md), [a project's own](projects.md#limits-and-defaults), [snapshots](snapshots.md#snapshots), [images](images.md#pulling) and [the host's floors](limits.md#the-hosts-floors)"},
	{"Retention", "log-cap keep-logs keep-records keep-audit keep-paused keep-memory",
		"[output](using.md#output), [retention](server.md#retention) and [pause](snapshots.md#pause)"},
	{"Metrics and logs", "metrics-listen log-format log-level", "[metrics and logs](monitoring.md)"},
	{"A cluster", "node-name advertise node-capacity lost-after drain-time", "[a cluster](cluster.md)"},
}

const otherSettings = `
## Variables with no flag

Those that hold a secret have none, since flags show in 'ps'.

| Variable | Read by | Meaning |
|---|---|---|
| 'SUBLET_MASTER_KEY' | The server | [The vault's key](secrets.md#the-master-key), as 32 bytes in base64, in place of the file 'master.key' |
| 'SUBLET_OLD_MASTER_KEY' | The server | The key before it, for the one start that rotates them |
| 'SUBLET_DATABASE_URL' | The server | A PostgreSQL, which makes it a node of that [cluster](cluster.md) |
| 'SSL_CERT_FILE' | Both | More certificate authorities. The server's are trusted in its sandboxes too. |
| 'DOCKER_CONFIG' | The server | Credentials for [pulling images](images.md#pulling) |
| 'HTTPS_PROXY', 'NO_PROXY' | The server | A proxy for pulls, and for [sandboxes' connections](network.md#behind-a-proxy) |
| 'XDG_STATE_HOME' | Both | Takes the place of '~/.local/state' |
| 'SUBLET_URL' | The CLI | The server to use, in place of the state folder's |
| 'SUBLET_TOKEN' | The CLI | The token to use, in place of the state folder's |
| 'BROWSER' | The CLI | The program that opens [the dashboard](dashboard.md) |
`

func TestReferenceOfSettings(t *testing.T) {
	want := renderSettings(t)
	if *update {
		if err := os.WriteFile(settingsFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(settingsFile)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf(`docs/settings.md is stale; run "make docs" (-want +got):`+"\n%s", diff)
	}
}

func TestEveryVariableInTheSourceIsASetting(t *testing.T) {
	page, variable := renderSettings(t), regexp.MustCompile(`"(SUBLET_[A-Z_]+)"`)
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range variable.FindAllStringSubmatch(string(source), -1) {
			if !strings.Contains(page, "`"+match[1]+"`") {
				t.Errorf("%s names %s; add it to otherSettings", path, match[1])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func renderSettings(t *testing.T) string {
	// These two are read as the flags are declared, and would pass for defaults.
	t.Setenv("SUBLET_STATE", "")
	t.Setenv("SUBLET_PROJECT", "")
	root := newRoot()
	serve, _, err := root.Find([]string{"serve"})
	if err != nil {
		t.Fatal(err)
	}
	var page strings.Builder
	placed := map[string]bool{}
	section := func(title, names, see string, flags *pflag.FlagSet) {
		fmt.Fprintf(&page, "\n## %s\n\nSee %s.\n\n| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n", title, see)
		for name := range strings.FieldsSeq(names) {
			if placed[name] = true; flags.Lookup(name) == nil {
				t.Fatalf("there is no flag --%s", name)
			}
			page.WriteString(settingRow(flags.Lookup(name)))
		}
	}
	page.WriteString(withCode(settingsIntroduction))
	section("Every command", "state project", "[the state folder](server.md#the-state-folder) and [projects](projects.md)", root.PersistentFlags())
	for _, group := range settingGroups {
		section(group.title, group.flags, group.see, serve.LocalFlags())
	}
	serve.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && !placed[f.Name] {
			t.Errorf("add --%s to settingGroups", f.Name)
		}
	})
	return page.String() + withCode(otherSettings)
}

// statedDefault ends the usage of a flag whose default is not a plain value.
var statedDefault = regexp.MustCompile(` \((?:default|SUBLET_\w+; otherwise) (.*)\)$`)

func settingRow(f *pflag.Flag) string {
	value, meaning := pflag.UnquoteUsage(f)
	absent := ""
	if stated := statedDefault.FindStringSubmatch(meaning); stated != nil {
		meaning, absent = strings.TrimSuffix(meaning, stated[0]), stated[1]
	} else if f.DefValue != "[]" {
		absent = f.DefValue
	}
	usage := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(strings.Replace(value, "int", "n", 1)))
	return fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", usage, variableOf(f), absent, strings.ToUpper(meaning[:1])+meaning[1:])
}

// withCode turns 'quoted' words into code, since a raw string cannot hold a backtick.
func withCode(text string) string {
	return regexp.MustCompile(`\B'([^'\n]+)'\B`).ReplaceAllString(text, "`$1`")
}
