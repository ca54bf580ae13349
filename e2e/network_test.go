package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
)

// greeting returns what a destination first says to the sandbox, or "" if it cannot be reached.
func (b box) greeting(t *testing.T, host, port string) string {
	t.Helper()
	return strings.TrimSpace(b.exec(t, fmt.Sprintf("head -1 </dev/tcp/%s/%s", host, port)).Stdout)
}

// setNetwork replaces both of the sandbox's lists.
func (b box) setNetwork(t *testing.T, on bool, hosts []string) (api.Sandbox, error) {
	return b.SetSandboxNetwork(t.Context(), api.SetSandboxNetworkRequest{InSandbox: b.InSandbox, Network: on, Narrowing: api.Narrowing{AllowHosts: hosts}, Clear: true})
}

func TestAllowedNameWorksForEveryProgramAndAnotherIsRefused(t *testing.T) {
	needWorld(t)
	eachProject(t, func(t *testing.T, s *server) {
		routes := http.NewServeMux()
		routes.Handle("/", saying("ok"))
		routes.Handle("/repository.git/", gitHandler(t, newRepository(t, asRoot, map[string]string{"file": "cloned"}), ""))
		web, host := newSite(t, "https", routes), newSSHServer(t)
		unlisted := newName(publicAddress)
		s.allow(t, web.name, host.name)
		b := s.online(t, s.declare(t, "web", host, true))
		lacks(t, strings.ToLower(b.sh(t, "env")), "proxy")
		b.eachClient(t, web.url, "ok")
		equal(t, "git", b.sh(t, "git clone -q "+web.url+"/repository.git . && cat file"), "cloned")
		equal(t, "ssh", b.sh(t, host.command("echo ok")), "ok\n")

		result := b.exec(t, "curl -sS https://"+unlisted+":"+web.port)
		contains(t, result.Stderr, "Could not resolve host: "+unlisted)
		equal(t, "the result", result.BlockedHosts, []string{unlisted})
		equal(t, "a later result", b.exec(t, "true").BlockedHosts, nil)
		if _, asked := world.asked.Load(unlisted); asked {
			t.Error("the name left the machine")
		}
		equal(t, "the ended sandbox", must(b.TerminateSandbox(t.Context(), b.InSandbox))(t).BlockedHosts, []string{unlisted})
		equal(t, "its process", b.process(result.ProcessID).wait(t).BlockedHosts, []string{unlisted})
	})
}

func TestOnlyAnEntryOpensWhatIsNotPublic(t *testing.T) {
	needWorld(t)
	eachProject(t, func(t *testing.T, s *server) {
		port := newEchoServer(t)
		s.allow(t, "*")
		b := s.online(t, nil)
		for _, address := range []string{publicAddress, publicAddress6} {
			equal(t, address, b.greeting(t, address, port)+b.greeting(t, newName(address), port), "hellohello")
		}
		for _, address := range []string{privateAddress, privateAddress6, metadataAddress, "::ffff:" + privateAddress} {
			name := newName(address)
			s.allow(t, "*")
			equal(t, address+" under *", b.greeting(t, address, port)+b.greeting(t, name, port), "")
			s.allow(t, address)
			equal(t, address+" given", []string{b.greeting(t, address, port), b.greeting(t, name, port)}, []string{"hello", ""})
			s.allow(t, name, net.JoinHostPort(address, port))
			equal(t, address+" given with its name", b.greeting(t, name, port), "hello")
		}
		contains(t, strings.Join(must(b.GetSandbox(t.Context(), b.InSandbox))(t).BlockedHosts, " "), privateAddress+":"+port, "["+privateAddress6+"]:"+port)

		s.allow(t, "*")
		turncoat := newName(publicAddress)
		equal(t, "a name while it is public", b.greeting(t, turncoat, port), "hello")
		world.names.Store(turncoat, netip.MustParseAddr(metadataAddress))
		result := b.exec(t, "head -1 </dev/tcp/"+turncoat+"/"+port)
		equal(t, "once it is not", append(result.BlockedHosts, result.Stdout), []string{turncoat + ":" + port, ""})
		equal(t, "a name that does not exist", b.exec(t, "getent hosts nowhere.world.test").BlockedHosts, nil)
	})
}

func TestThisMachineIsReachedOnlyByAnEntryAndTheServerNever(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s := startServer(t, asRoot, "--listen", ":0", "--plain-http")
	listener := must(net.Listen("tcp", ":0"))(t)
	defer listener.Close()
	go func() { _ = http.Serve(listener, saying("local")) }()
	_, serverPort, _ := net.SplitHostPort(strings.TrimPrefix(s.url, "http://"))
	b := s.online(t, nil)
	reached := func(port string) (answers []string) {
		for _, host := range []string{ownAddress, newName(ownAddress), newName("127.0.0.1"), newName("::1"), "host.sublet.internal", newName("0.0.0.0")} {
			answers = append(answers, b.exec(t, "curl -s http://"+host+":"+port+"/healthz").Stdout)
		}
		return answers
	}
	equal(t, "under *", reached(portOf(listener)), make([]string, 6))
	s.allow(t, "*", "0.0.0.0/0", "::/0")
	equal(t, "with every address given", reached(portOf(listener)), []string{"local", "local", "local", "local", "local", ""})
	equal(t, "the server's port", reached(serverPort), make([]string, 6))
	equal(t, "the sandbox's own loopback, and the relay's port", b.greeting(t, "127.0.0.1", portOf(listener))+b.greeting(t, "127.0.0.1", "1021"), "")
}

func TestChangesReachRunningSandboxes(t *testing.T) {
	needWorld(t)
	eachProject(t, func(t *testing.T, s *server) {
		port, first, second := newEchoServer(t), newName(publicAddress), newName(publicAddress)
		b := s.rent(t, api.CreateSandboxRequest{})
		refused(t, errorOf(b.setNetwork(t, true, nil)), api.PermissionDenied, "network.egress")
		s.allow(t, first, second+":"+port)
		s.grant(t, api.GrantEgress, api.SetGrantRequest{Limit: new(2)})
		reached := func() string { return b.greeting(t, first, port) + "," + b.greeting(t, second, port) }
		listen := func(host string) proc {
			p := b.start(t, "cat </dev/tcp/"+host+"/"+port)
			p.await(t, "hello")
			return p
		}
		equal(t, "at first", reached(), ",")
		equal(t, "turned on", must(b.setNetwork(t, true, nil))(t).Network, true)
		equal(t, "with the project's hosts", reached(), "hello,hello")
		equal(t, "another port", b.exec(t, "cat </dev/tcp/"+second+"/1").BlockedHosts, []string{second + ":1"})

		kept, cut := listen(first), listen(second)
		must(b.setNetwork(t, true, []string{first, publicAddress}))(t)
		contains(t, textOf(cut.wait(t)), "reset")
		equal(t, "narrowed, and not widened", reached()+b.greeting(t, publicAddress, port), "hello,")
		equal(t, "the other connection runs", kept.output(t, api.OutputQuery{}).Running, true)
		must(s.admin(t).SetNetwork(t.Context(), api.SetNetworkRequest{InProject: s.project, Network: api.Network{AllowHosts: []string{second}}}))(t)
		kept.wait(t)

		must(b.setNetwork(t, true, []string{}))(t)
		equal(t, "with an empty list", reached(), ",")
		must(b.setNetwork(t, true, nil))(t)
		cut = listen(second)
		must(b.setNetwork(t, false, nil))(t)
		cut.wait(t)
		equal(t, "turned off", reached(), ",")
		equal(t, "uses left", s.left(t, api.GrantEgress), 1)
		must(b.setNetwork(t, true, nil))(t)
		refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Reach: withNetwork})), api.QuotaExceeded, "network.egress")
		cut = listen(second)
		must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantEgress}))(t)
		cut.wait(t)
		refused(t, errorOf(b.setNetwork(t, true, []string{"https://x.test"})), api.InvalidArgument, "entry 1")
	})
}

func TestJobsHaveANetworkOnlyIfAsked(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	port, name := newEchoServer(t), newName(publicAddress)
	s.allow(t, "*")
	greet := api.RunJobRequest{Command: "head -1 </dev/tcp/" + name + "/" + port}
	contains(t, s.job(t, greet).Note, "network: true")
	equal(t, "routes, sockets and variables without one", s.job(t, command("cd /proc/net; tail -qn+2 route tcp tcp6 udp | cut -f1; env | grep -c CERT")).Output,
		byKernel("0\n", "eth0\n0\n")) // gVisor has an interface even where that leads nowhere
	must(s.admin(t).SetDefaults(t.Context(), api.SetDefaultsRequest{InProject: s.project, Defaults: api.Defaults{Network: true}}))(t)
	equal(t, "by the project's default", s.job(t, greet).Output, "hello\n")
	greet.AllowHosts = []string{"other.world.test"}
	narrowed := s.job(t, greet)
	equal(t, "narrowed", [][]string{narrowed.BlockedHosts, s.poll(t, narrowed, 0).BlockedHosts}, [][]string{{name}, {name}})
	greet.Reach = api.Reach{Network: new(false)}
	lacks(t, s.job(t, greet).Output, "hello")

	for range 30 {
		hasty := s.job(t, api.RunJobRequest{Command: "echo hi >/dev/tcp/" + privateAddress + "/1"})
		equal(t, "a job that does not wait for the refusal", hasty.BlockedHosts, []string{privateAddress + ":1"})
	}

	value := newValue()
	mistaken := s.job(t, api.RunJobRequest{Command: "getent hosts $S.test ${S,,}.test", Env: s.secret(t, "a/b", value), Reach: api.Reach{Narrowing: api.Narrowing{AllowHosts: []string{}}}})
	equal(t, "a secret that was looked up", mistaken.BlockedHosts, []string{"[masked:a/b].test"})
	s.holdsNone(t, value, strings.ToLower(value))
}

func TestConnectionsAreDeliveredWholeAndAudited(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	listener, port := listenOnInternet(t)
	name := newName(publicAddress)
	s.allow(t, name)
	// The job is over before the far side has even accepted.
	job := s.job(t, api.RunJobRequest{Command: "getent hosts other.test; head -c 50000 /dev/zero >/dev/tcp/" + name + "/" + port, Reach: withNetwork})
	conn := must(listener.Accept())(t)
	equal(t, "bytes that arrived", must(io.Copy(io.Discard, conn))(t), 50000)
	check(t, conn.Close())
	var events []api.Event
	eventually(t, "the close is audited", func() bool {
		events = s.events(t, api.EventFilter{JobID: job.JobID, Kind: "network"})
		return len(events) == 3
	})
	equal(t, "the refusal", []string{string(events[0].Kind), events[0].Host}, []string{"network.block", "other.test"})
	last := events[2]
	equal(t, "the connection", fmt.Sprint(last.Kind, " ", last.Host, " ", last.Address, " ", *last.SentBytes, *last.ReceivedBytes), "network.close "+name+":"+port+" "+publicAddress+" 50000 0")

	b := s.online(t, nil)
	download := b.start(t, "cat </dev/tcp/"+name+"/"+port)
	conn = must(listener.Accept())(t)
	must(io.WriteString(conn, "half of it"))(t)
	download.await(t, "half of it")
	duplex.Reset(conn)
	contains(t, textOf(download.wait(t)), "reset by peer")
	upload := b.start(t, "(echo part; sleep 600) >/dev/tcp/"+name+"/"+port)
	conn = must(listener.Accept())(t)
	defer conn.Close()
	must(io.ReadFull(conn, make([]byte, len("part\n"))))(t)
	must(b.setNetwork(t, false, nil))(t)
	equal(t, "an upload that the policy cuts is reset", errors.Is(errorOf(io.ReadAll(conn)), syscall.ECONNRESET), true)
	must(upload.kill(t, "KILL"))(t)

	echo := newEchoServer(t)
	s.allow(t, "*")
	equal(t, "after a half close", s.online(t, nil).sh(t, `python3 -c '
import socket, sys
c = socket.create_connection((sys.argv[1], int(sys.argv[2])))
c.sendall(b"bye"); c.shutdown(socket.SHUT_WR)
print(c.makefile().read())' `+name+" "+echo), "hello\nbye\n")
}

func TestConnectionsPerSandboxAreBounded(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	port := newEchoServer(t)
	s.allow(t, "*")
	b := s.online(t, nil)
	hoarder := b.start(t, `python3 -c '
import socket, sys, time
held = []
for _ in range(530):
    try:
        c = socket.create_connection((sys.argv[1], int(sys.argv[2])))
        c.recv(1); held.append(c)
    except ConnectionError:
        pass
print(len(held), "held"); time.sleep(600)' `+publicAddress+" "+port)
	equal(t, "connections", textOf(hoarder.await(t, "held\n")), "512 held\n")
	equal(t, "a neighbour", s.online(t, nil).greeting(t, publicAddress, port), "hello")
	equal(t, "the trail", kindsOf(s.events(t, api.EventFilter{Kind: api.KindNetworkBlock})), []string{"network.block:quota_exceeded"})
	must(hoarder.kill(t, ""))(t)
	eventually(t, "there is room again", func() bool { return b.greeting(t, publicAddress, port) == "hello" })
}

func TestNetworkPlaceholdersAndAgentsOutlastTheServer(t *testing.T) {
	needWorld(t)
	eachMode(t, func(t *testing.T, m mode) {
		s, port, name := startServer(t, m, "--spares", "0"), newEchoServer(t), newName(publicAddress)
		value, host := newValue(), newSSHServer(t)
		web := newSite(t, "https", knowing(&value))
		agent := s.declare(t, "web", host, true)
		b, offline := s.online(t, s.confined(t, "a/b", value, web.name)), s.rent(t, api.CreateSandboxRequest{})
		address, _, _ := strings.Cut(b.sh(t, "getent ahostsv4 "+name), " ")
		b.exec(t, "cat </dev/tcp/"+privateAddress+"/1")
		login := "echo up; read; " + host.command("echo in")
		p := b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: login, Env: agent}, Stdin: true})
		job := s.submit(t, api.RunJobRequest{Command: login, Env: agent, Reach: withNetwork, Stdin: true})
		s.awaitJobOutput(t, job, "up")
		remote := must(s.RunSSH(t.Context(), api.SSHRunRequest{InSSHHost: s.inHost("web"), Command: "echo once; sleep 5"}))(t)
		s.awaitJobOutput(t, remote, "once")

		switchedOff := s.online(t, nil)
		must(switchedOff.setNetwork(t, false, nil))(t)

		s.crash(t)
		equal(t, "with the network off", switchedOff.exec(t, "echo hi >/dev/tcp/"+publicAddress+"/"+port).BlockedHosts, []string{publicAddress + ":" + port})
		equal(t, "an address from before", b.greeting(t, address, port), "hello")
		equal(t, "the placeholder", b.sh(t, `curl -sS -H "Authorization: Bearer $S" `+web.url), "known")
		equal(t, "blocked hosts", must(b.GetSandbox(t.Context(), b.InSandbox))(t).BlockedHosts, []string{privateAddress + ":1"})
		must(p.send(t, api.Input{Data: "\n"}))(t)
		must(s.WriteJobStdin(t.Context(), api.JobStdinRequest{InJob: s.inJob(job), Input: api.Input{Data: "\n"}}))(t)
		equal(t, "agents", textOf(p.wait(t))+s.poll(t, job, 120).Output, "up\nin\nup\nin\n")
		remote = s.poll(t, remote, 0)
		equal(t, "the job on the SSH host", string(remote.Reason)+" "+remote.Output, "lost once\n")
		if _, err := offline.setNetwork(t, true, nil); m == asRoot {
			check(t, err)
			equal(t, "a first network", offline.greeting(t, name, port), "hello")
		} else {
			refused(t, err, api.Unsupported, "keep: files")
			offline.putOnDisk(t)
			offline.resume(t)
			must(offline.setNetwork(t, true, nil))(t)
			equal(t, "a network after that", offline.greeting(t, name, port), "hello")
		}
	})
}
