package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// needOnHost skips a test unless the host image has these programs.
func (b box) needOnHost(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		testenv.Need(t, *b.exec(t, "command -v "+program).ExitCode == 0, program+" in /usr")
	}
}

// rentBehindRelay returns a sandbox with a limit on memory. Its $URL is a site that serves only requests
// with a key, for which it has a placeholder in $S.
func rentBehindRelay(t *testing.T, s *server, r api.CreateSandboxRequest, serve http.Handler) box {
	t.Helper()
	value := newValue()
	site := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != value && r.Header.Get("Authorization") != "Bearer "+value {
			w.Header().Set("WWW-Authenticate", `Basic realm="site"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serve.ServeHTTP(w, r)
	}))
	s.allow(t, site.name)
	r.Reach, r.Env = withNetwork, s.confined(t, "site/key", value, site.name)
	r.Env["URL"] = site.url
	return s.rent(t, r)
}

func withMemory(mb int) api.CreateSandboxRequest {
	return api.CreateSandboxRequest{Resources: api.Resources{MemoryMB: mb}}
}

func zipOf(t *testing.T, files map[string]string) []byte {
	t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, content := range files {
		must(must(writer.Create(name))(t).Write([]byte(content)))(t)
	}
	check(t, writer.Close())
	return archive.Bytes()
}

func TestMavenResolvesAnArtifactAndJavaKeepsToItsMemory(t *testing.T) {
	jar := zipOf(t, map[string]string{"greeting": "from the jar"})
	// It has every artifact, since versions of Maven differ in what they add to an extension.
	repository := func(w http.ResponseWriter, r *http.Request) {
		names := strings.Split(strings.Trim(path.Dir(r.URL.Path), "/"), "/")
		switch last := len(names) - 1; path.Ext(r.URL.Path) {
		case ".jar":
			_, _ = w.Write(jar)
		case ".pom":
			fmt.Fprintf(w, "<project><modelVersion>4.0.0</modelVersion><groupId>%s</groupId><artifactId>%s</artifactId>"+
				"<version>%s</version></project>", strings.Join(names[:last-1], "."), names[last-1], names[last])
		default:
			http.NotFound(w, r)
		}
	}
	b := rentBehindRelay(t, oneProject(t, allGrants...), withMemory(256), http.HandlerFunc(repository))
	b.needOnHost(t, "mvn", "javac")
	b.sh(t, `mkdir ~/.m2; cat >~/.m2/settings.xml <<-'END'
		<settings>
			<mirrors><mirror><id>site</id><mirrorOf>*</mirrorOf><url>${env.URL}</url></mirror></mirrors>
			<servers><server><id>site</id><username>me</username><password>${env.S}</password></server></servers>
		</settings>
		END
		cat >pom.xml <<-'END'
		<project>
			<modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>app</artifactId><version>1</version>
			<build><extensions><extension>
				<groupId>test</groupId><artifactId>library</artifactId><version>1</version>
			</extension></extensions></build>
		</project>
		END
		mvn -B -q validate`)
	equal(t, "the program", b.sh(t, `cat >App.java <<-'END'
		public class App { public static void main(String[] args) throws Exception {
			byte[][] alive = new byte[100][];
			for (int i = 0; i < 4000; i++) alive[i % 100] = new byte[256 << 10];
			System.out.print(new String(ClassLoader.getSystemResourceAsStream("greeting").readAllBytes()));
		} }
		END
		java -cp ~/.m2/repository/test/library/1/library-1.jar App.java`), "from the jar")
}

func TestNpmInstallsAPackageAndNodeKeepsToItsMemory(t *testing.T) {
	pack := exec.Command("sh", "-c", `mkdir package; echo '{"name": "library", "version": "1.0.0"}' >package/package.json
		echo 'module.exports = "from the package"' >package/index.js; tar cz package`)
	pack.Dir = t.TempDir()
	b := rentBehindRelay(t, oneProject(t, allGrants...), withMemory(256), saying(string(must(pack.Output())(t))))
	b.needOnHost(t, "npm")
	equal(t, "the program", b.sh(t, `set -e; echo "${URL#https:}/:_authToken=\${S}" >~/.npmrc
		npm install --silent --no-audit --no-update-notifier --registry $URL $URL/library.tgz
		node -e 'const alive = []; for (let i = 0; i < 4000; i++) alive[i % 100] = new Array(32 << 10).fill(i)
			console.log(require("library"))'`), "from the package\n")
}

func TestPipInstallsAPackageThatPythonRunsInSeveralProcesses(t *testing.T) {
	wheel := zipOf(t, map[string]string{
		"library.py":                   "def square(n): return n * n\n",
		"library-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: library\nVersion: 1\n",
		"library-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"library-1.dist-info/RECORD":   "",
	})
	b := rentBehindRelay(t, oneProject(t, allGrants...), withMemory(128), saying(string(wheel)))
	b.needOnHost(t, "pip3")
	equal(t, "the program", b.sh(t, `set -e; pip install -q --no-index "https://me:$S@${URL#https://}/library-1-py3-none-any.whl"
		python -c 'import library, multiprocessing; print(multiprocessing.Pool(2).map(library.square, [2, 3]))'`), "[4, 9]\n")
}

func TestPythonRunsWhereTheHostHasOnlyPython3(t *testing.T) {
	testenv.NeedPrograms(t, "/usr/bin/python3")
	eachMode(t, func(t *testing.T, m mode) {
		job := startServer(t, m, "--spares", "0").job(t, command(`printf '#!/usr/bin/env python\nprint(1)' >script
			chmod +x script; ./script; python -m venv --without-pip venv && venv/bin/python -c 'import sys; print(sys.prefix)'`))
		equal(t, "a script and a virtual environment", job.Output, "1\n/work/venv\n")
	})
}

func TestGoBuildsWithAModuleFromAProxy(t *testing.T) {
	const manifest = "module world.test/library\n"
	module := map[string][]byte{
		".info": []byte(`{"Version": "v1.0.0"}`),
		".mod":  []byte(manifest),
		".zip": zipOf(t, map[string]string{
			"world.test/library@v1.0.0/go.mod":     manifest,
			"world.test/library@v1.0.0/library.go": "package library\nconst Answer = 42\n",
		}),
	}
	proxy := func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(module[path.Ext(r.URL.Path)]) }
	b := rentBehindRelay(t, oneProject(t, allGrants...), withMemory(256), http.HandlerFunc(proxy))
	const withGo = "PATH=$PATH:/usr/local/go/bin; "
	testenv.Need(t, *b.exec(t, withGo+"command -v go").ExitCode == 0, "go in /usr")
	// A program would need the runtime compiled first, which takes long.
	equal(t, "what it has built", b.sh(t, withGo+`set -e; export GOPROXY="https://me:$S@${URL#https://}" GOSUMDB=off
		printf 'module app\nrequire world.test/library v1.0.0\n' >go.mod
		printf 'package app\nimport "world.test/library"\nvar _ [42]int = [library.Answer]int{}\n' >app.go
		go build -mod=mod -o app.a; head -c7 app.a`), "!<arch>")
}

func TestPostgreSQLOfTheHostStarts(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, withMemory(256))
		b.needOnHost(t, "initdb", "psql")
		equal(t, "a query", b.sh(t, `set -e; export PGDATA=data; { initdb; pg_ctl -l log start; } >/dev/null
			pg_isready -q; pg_controldata >/dev/null
			psql -At postgres -c 'create table t as select generate_series(1, 100000) n' -c 'select count(*) from t'`),
			"SELECT 100000\n100000\n")
	})
}

func TestChromiumOfTheHostTakesAScreenshot(t *testing.T) {
	eachServer(t, func(t *testing.T, s *server) {
		b := s.rent(t, withMemory(768))
		b.needOnHost(t, "chromium")
		equal(t, "the picture", b.sh(t, `chromium --headless --screenshot 'data:text/html,<h1>Hello</h1>' >/dev/null &&
			head -c4 screenshot.png | tail -c3`), "PNG")
		equal(t, "a user namespace", b.exec(t, "unshare --user true").Outcome, exited(1))
	})
}

func TestPlaywrightDrivesChromiumThroughTheRelay(t *testing.T) {
	library := "clients/node_modules/playwright-core"
	_, err := os.Stat(library)
	testenv.Need(t, err == nil, `Playwright, which "make test" installs`)
	b := rentBehindRelay(t, oneProject(t, allGrants...), withMemory(768), saying("<title>From the site</title>"))
	b.needOnHost(t, "/usr/lib/chromium/chromium", "node")
	packed := must(exec.Command("tar", "ch", "-C", filepath.Dir(library), filepath.Base(library)).Output())(t)
	equal(t, "the upload", b.http(t, "PUT", b.rawPath("library.tar"), string(packed)).StatusCode, 200)
	// As Puppeteer does, it starts the program itself and not Debian's script, and passes no --no-sandbox.
	equal(t, "the title", b.sh(t, `tar xf library.tar; node --input-type=module -e '
		import { chromium } from "./playwright-core/index.mjs"
		const browser = await chromium.launch({ executablePath: "/usr/lib/chromium/chromium", chromiumSandbox: true })
		const page = await browser.newPage({ extraHTTPHeaders: { Authorization: "Bearer " + process.env.S } })
		await page.goto(process.env.URL)
		console.log(await page.title())
		await browser.close()'`), "From the site\n")
}

func TestMuslImageAllocatesAFileAndFetchesThroughTheRelay(t *testing.T) {
	testenv.NeedPrograms(t, "musl-gcc")
	s := oneProject(t, allGrants...)
	program, loader := filepath.Join(t.TempDir(), "allocate"), must(filepath.Glob("/lib/ld-musl-*.so.1"))(t)[0]
	compile := exec.Command("musl-gcc", "-x", "c", "-o", program, "-")
	compile.Stdin = strings.NewReader(`#include <fcntl.h>
		#include <stdio.h>
		int main() { return posix_fallocate(creat("/tmp/file", 0644), 0, 1 << 20) || rename("/tmp/file", "/work/file"); }`)
	equal(t, "compiling", finish(t, compile), outcome{})
	request := withMemory(64)
	request.Image = newDepot(t).push(t, "musl:1", imageOf(t, nil, busybox(t), layerOf(t,
		fileEntry(loader, string(must(os.ReadFile(loader))(t))), fileEntry("bin/allocate", string(must(os.ReadFile(program))(t))))))
	s.limit(t, api.Limits{AllowImages: hostAndDepots})
	site := newSite(t, "http", saying("hello")) // busybox has no TLS that Go accepts
	s.allow(t, site.name)
	request.Reach = withNetwork
	equal(t, "the programs", s.rent(t, request).sh(t, "allocate && stat -c %s file && wget -qO- "+site.url), "1048576\nhello")
}

func TestEveryAdvertisedToolRuns(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	asksVersion := map[string]string{
		"go": "version", "java": "-version", "openssl": "version", "ssh": "-V", "unzip": "-v", "ffmpeg": "-version",
		"kubectl": "version --client", "terraform": "-help",
	}
	for _, tool := range must(s.Overview(t.Context(), s.project))(t).Tools {
		arguments, isSpecial := asksVersion[tool]
		if !isSpecial {
			arguments = "--version"
		}
		result := b.exec(t, tool+" "+arguments)
		equal(t, tool+": "+result.Stderr, result.Outcome, exited(0))
		lacks(t, result.Stderr, "No such file", "cannot open")
	}
}

func TestHostImageHasTheUsualSettingsAndNoneOfTheHosts(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		equal(t, "the time zone", b.sh(t, "date +%Z; cat /etc/timezone; test -e /etc/localtime"), "UTC\nEtc/UTC\n")
		equal(t, "a login shell's PATH", b.sh(t, `bash -lc 'echo $PATH'`), b.sh(t, "echo $PATH"))
		own, _ := os.ReadFile("/etc/machine-id")
		if id := b.sh(t, "cat /etc/machine-id"); len(id) != 33 || id == string(own) {
			t.Errorf("the machine's id is %q", id)
		}
		equal(t, "files that can hold credentials", b.sh(t, `cd /etc; ls -d gitconfig npmrc pip.conf wgetrc maven/settings.xml \
			ssh/ssh_config ssh/ssh_host_* chromium.d/apikeys postgresql 2>/dev/null; cat environment fstab`), "")
	})
}

func TestWhatPackagesHaveBuiltShows(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	s := newServer(t, asRoot, "--spares", "0")
	s.inOwnMounts("mount -t tmpfs none /var/lib; mkdir /var/lib/texmf /var/lib/other; echo built >/var/lib/texmf/format")
	s.start(t)
	equal(t, "the files", s.job(t, command("cat /var/lib/texmf/format; ls /var/lib")).Output, "built\ntexmf\n")
}
