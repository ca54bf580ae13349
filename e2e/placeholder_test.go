package e2e

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// confined stores a secret with hosts, and returns the env that passes it as S.
func (s *server) confined(t *testing.T, name, value string, hosts ...string) map[string]string {
	t.Helper()
	r := api.SetSecretRequest{InSecret: s.inSecret(name), Value: value, Confinement: api.Confinement{Hosts: hosts}}
	return map[string]string{"S": must(s.admin(t).SetSecret(t.Context(), r))(t).Ref}
}

// knowing says whether a request had the value, without repeating it.
func knowing(value *string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		known := password == *value || r.Header.Get("Authorization") == "Bearer "+*value || r.Header.Get("X-Key") == *value
		_, _ = io.WriteString(w, map[bool]string{true: "known", false: "unknown"}[known])
	}
}

// sentries returns the pids of the kernels of the server's sandboxes under gVisor.
func (s *server) sentries() (pids []int) {
	for _, guest := range s.guests() {
		pids = append(pids, descendantsOf(guest)...)
	}
	return slices.DeleteFunc(pids, func(pid int) bool { return !strings.HasPrefix(commandLineOf(pid), "runsc-sandbox") })
}

// programsMemory returns what a Sentry holds for its programs, which is a file with vast holes.
func programsMemory(process string) (content []byte) {
	descriptors, _ := filepath.Glob(process + "/fd/*")
	for _, descriptor := range descriptors {
		if name, _ := os.Readlink(descriptor); !strings.HasPrefix(name, "/memfd:runsc-memory") {
			continue
		}
		file, _ := os.Open(descriptor) // if it has gone, no seek works
		for from, err := file.Seek(0, unix.SEEK_DATA); err == nil; {
			to, _ := file.Seek(from, unix.SEEK_HOLE)
			part, _ := io.ReadAll(io.NewSectionReader(file, from, to-from))
			content = append(content, part...)
			from, err = file.Seek(max(to, from+1), unix.SEEK_DATA)
		}
		file.Close()
	}
	return content
}

// placesInside returns where the server's sandboxes hold one of the values: in the memory of any process, a guest too, or in a file.
func (s *server) placesInside(t *testing.T, values ...string) (places []string) {
	t.Helper()
	look := func(place string, content []byte) {
		if slices.ContainsFunc(values, func(value string) bool { return bytes.Contains(content, []byte(value)) }) {
			places = append(places, place)
		}
	}
	for _, pid := range slices.Concat(s.processes(), s.sentries()) {
		process := fmt.Sprint("/proc/", pid)
		look("memory", programsMemory(process))
		maps, _ := os.ReadFile(process + "/maps")
		memory, err := os.Open(process + "/mem")
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
			continue
		}
		check(t, err)
		for line := range strings.Lines(string(maps)) {
			var from, to int64
			var access string
			if _, _ = fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); access == "rw-p" || access == "rw-s" && !underGVisor() {
				content, _ := io.ReadAll(io.NewSectionReader(memory, from, to-from))
				look("memory", content)
			}
		}
		memory.Close()
		if !isGuest(pid) {
			continue
		}
		root := process + byKernel("/root", "/root/sandbox")
		for _, folder := range []string{"/work", "/tmp", "/home", "/root", "/dev/shm"} {
			_ = filepath.WalkDir(root+folder, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() && errors.Is(unix.Access(path, unix.W_OK), unix.EROFS) {
					return fs.SkipDir // a toolchain
				}
				if err == nil && entry.Type().IsRegular() {
					content, _ := os.ReadFile(path)
					look(strings.TrimPrefix(path, root), content)
				}
				return nil
			})
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// holdsNoneInside first shows that it would find a secret that a sandbox was given.
func (s *server) holdsNoneInside(t *testing.T, values ...string) {
	t.Helper()
	control := newValue()
	s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "control/value", control)}).sh(t, "echo $S >/dev/shm/kept")
	equal(t, "the places of a plain secret", s.placesInside(t, control),
		byKernel([]string{"/dev/shm/kept", "memory"}, []string{"memory"})) // which holds gVisor's /dev/shm too
	equal(t, "the places of the values", s.placesInside(t, values...), nil)
	s.holdsNone(t, values...)
}

func TestPlaceholderBecomesTheValueOnlyAtItsHosts(t *testing.T) {
	needWorld(t)
	eachMode(t, func(t *testing.T, m mode) {
		s, value := startServer(t, m, "--toolchains", "--spares", "0"), newValue()
		own, other, plain := newSite(t, "https", knowing(&value)), newSite(t, "https", knowing(&value)), newSite(t, "http", knowing(&value))
		b := s.online(t, s.confined(t, "a/b", value+"\n", own.name, plain.name))
		placeholder := b.sh(t, `printf %s "$S"`)
		b.eachClient(t, own.url, "known")
		curl := func(arguments string) string { return b.exec(t, "curl -s "+arguments).Stdout }
		equal(t, "Basic auth", curl(`-u "me:$S" `+own.url), "known")
		equal(t, "any header", curl(`-H "X-Key: $S" `+own.url), "known")
		equal(t, "with no variable for trust", b.sh(t, `env -i curl -sS -H "X-Key: $S" `+own.url), "known")
		for what, arguments := range map[string]string{
			"another host": other.url, "plain HTTP": plain.url,
			"its address":               "https://" + publicAddress + ":" + own.port,
			"its name only in TLS":      "--connect-to ::" + other.name + ":" + other.port + " " + own.url,
			"its name only as the Host": "-H 'Host: " + own.name + "' " + other.url,
		} {
			equal(t, what, curl(`-H "X-Key: $S" `+arguments), "unknown")
		}
		contains(t, curl(`-H "X-Key: $S" -H 'Host: `+other.name+`' `+own.url), "the Host header must name")
		equal(t, "another name in TLS", curl(`-k -H "X-Key: $S" -H 'Host: `+own.name+`' --connect-to ::`+own.name+":"+own.port+" "+other.url), "")
		contains(t, b.exec(t, "curl -sv "+other.url).Stderr, "The world's authority")
		equal(t, "in another sandbox", s.online(t, map[string]string{"S": "vault://a/b"}).sh(t, "curl -s -H 'X-Key: "+placeholder+"' "+own.url), "unknown")
		s.holdsNoneInside(t, value)
	})
}

func TestValueGoesOnlyToAServerThatProvesItsName(t *testing.T) {
	needWorld(t)
	s, value := oneProject(t, allGrants...), newValue()
	web, echo := newSite(t, "https", knowing(&value)), newEchoServer(t)
	const impostor = "beyond.the.certificate.test"
	world.names.Store(impostor, netip.MustParseAddr(publicAddress))
	s.allow(t, "*")
	b := s.online(t, s.confined(t, "a/b", value, impostor, publicAddress+":"+web.port))
	contains(t, b.sh(t, `curl -s -H "X-Key: $S" https://`+impostor+":"+web.port), "failed to verify certificate")
	equal(t, "an address among the hosts", b.sh(t, `curl -s -H "X-Key: $S" https://`+publicAddress+":"+web.port), "known")
	equal(t, "a server that speaks first", b.greeting(t, impostor, echo), "hello")
}

func TestEchoedValueTurnsBackIntoThePlaceholder(t *testing.T) {
	needWorld(t)
	s, value := oneProject(t, allGrants...), newValue()+"/+&"
	routes, proceed := http.NewServeMux(), make(chan struct{})
	routes.HandleFunc("/header", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "X-Last")
		fmt.Fprint(w, r.Header.Get("Authorization"))
		w.Header().Set("X-Last", r.Header.Get("Authorization"))
	})
	routes.HandleFunc("/later", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, url.QueryEscape(value), " ", value)
	})
	routes.HandleFunc("/encoded", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		packed := gzip.NewWriter(w)
		defer packed.Close()
		fmt.Fprint(packed, value)
	})
	routes.HandleFunc("/stream", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "first\n")
		_ = http.NewResponseController(w).Flush()
		<-proceed
		fmt.Fprint(w, value[:len(value)-1])
		_ = http.NewResponseController(w).Flush()
		time.Sleep(2500 * time.Millisecond)
		fmt.Fprint(w, value[len(value)-1:])
	})
	routes.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n, " ", r.URL.RawQuery)
	})
	routes.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil && r.Header.Get("X-Key") == value {
			defer conn.Close(websocket.StatusNormalClosure, "")
			_ = conn.Write(r.Context(), websocket.MessageText, []byte("welcome\n"))
			_, _, _ = conn.Read(r.Context())
			_ = conn.Write(r.Context(), websocket.MessageText, []byte(value))
		}
	})
	web := newSite(t, "https", routes)
	s.allow(t, web.name)
	b := s.online(t, s.confined(t, "a/b", value, "*.world.test"))
	placeholder := b.sh(t, `printf %s "$S"`)
	for _, version := range []string{"--http1.1", "--http2"} {
		for login, sent := range map[string]string{
			`-H "Authorization: Bearer $S"`: "Bearer " + placeholder,
			`-u "me:$S"`:                    "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+placeholder)),
		} {
			reply := b.sh(t, "curl -sS -D- "+version+" "+login+" "+web.url+"/header")
			equal(t, "echoes in the header, the body and the trailer of "+reply, strings.Count(reply, sent), 3)
			lacks(t, reply, value, "103")
		}
	}
	equal(t, "to a request without it", b.sh(t, "curl -sS "+web.url+"/later"), placeholder+" "+placeholder)
	equal(t, "compressed", b.sh(t, "curl -sS --compressed "+web.url+"/encoded?gzip"), placeholder)
	contains(t, b.sh(t, "curl -sS "+web.url+"/encoded?br"), "cannot be checked")
	equal(t, "an upload and its query", b.sh(t, "head -c 20M /dev/zero | curl -sS -T- '"+web.url+"/count?a;b=%zz'"), "20971520 a;b=%zz")

	streaming := b.start(t, "curl -sSN "+web.url+"/stream")
	equal(t, "before the reply has ended", textOf(streaming.await(t, "first\n")), "first\n")
	close(proceed)
	equal(t, "across the pause", textOf(streaming.wait(t)), "first\n"+placeholder)

	equal(t, "a WebSocket, which is cut at the value", b.sh(t, `python3 -c '
import os, socket, ssl, sys
c = ssl.create_default_context().wrap_socket(socket.create_connection((sys.argv[1], int(sys.argv[2]))), server_hostname=sys.argv[1])
c.sendall(f"""GET /socket HTTP/1.1\r\nHost: {sys.argv[1]}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r
Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nX-Key: {os.environ["S"]}\r\n\r\n""".encode())
reply = c.makefile("rb")
while reply.readline().strip(): pass
print(reply.readline()[2:]); c.sendall(b"\x81\x80\0\0\0\0"); print(reply.read())' `+web.name+" "+web.port), `b'welcome\n'`+"\nb''\n")
}

func TestChangeOfASecretHoldsOnAnOpenConnection(t *testing.T) {
	needWorld(t)
	s, first, second := oneProject(t, allGrants...), newValue(), newValue()
	var peers sync.Map
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers.Store(r.RemoteAddr, true)
		fmt.Fprint(w, cmp.Or(map[string]string{first: "first", second: "second"}[r.Header.Get("X-Key")], "neither"))
	}))
	s.allow(t, "*")
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(5)})
	p := s.online(t, nil).startWith(t, api.StartProcessRequest{Stdin: true, Command: api.Command{Env: s.confined(t, "a/b", first, web.name), Cmd: `python3 -c '
import http.client, os, sys
c = http.client.HTTPSConnection(sys.argv[1])
while sys.stdin.readline():
    c.request("GET", "/", headers={"X-Key": os.environ["S"]})
    print(c.getresponse().read().decode())' ` + web.name + ":" + web.port}})
	ask := func(when, want string) {
		t.Helper()
		equal(t, when, textOf(must(p.send(t, api.Input{Data: "\n", Await: awaiting("\n")}))(t).Output), want+"\n")
	}
	ask("at first", "first")
	s.confined(t, "a/b", second, web.name)
	ask("with a new value", "second")
	s.confined(t, "a/b", second, "other.world.test")
	ask("with other hosts", "neither")
	s.secret(t, "a/b", second)
	ask("with no hosts", "neither")
	s.confined(t, "a/b", first, web.name)
	equal(t, "uses left", s.left(t, api.GrantSecrets), 4)
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Secrets: []string{}})
	ask("beyond the grant", "neither")
	s.grant(t, api.GrantSecrets, api.SetGrantRequest{})
	ask("granted again", "first")
	must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)
	ask("deleted", "neither")
	connections := 0
	for range peers.Range {
		connections++
	}
	equal(t, "connections", connections, 1)
}
