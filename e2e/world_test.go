package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// Run as root, the tests live in a made-up world: a network namespace for this
// machine, joined to one that plays the internet. Neither has any other link, so
// these addresses lead nowhere real.
const (
	ownAddress      = "11.0.0.1"
	publicAddress   = "11.0.0.2"
	publicAddress6  = "2a0f:1::2"
	privateAddress  = "10.9.0.2"
	privateAddress6 = "fd09::2"
	metadataAddress = "169.254.169.254"

	// scratchVariable tells the tests' second run, in the world, where the first left the binary.
	scratchVariable = "_E2E_SCRATCH"
)

var world struct {
	entered  bool
	internet *os.File
	// names has the address of each name, and asked each name that was looked up.
	names, asked sync.Map
}

// runInWorld runs the tests again, in new namespaces.
func runInWorld() (int, error) {
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Env = append(os.Environ(), scratchVariable+"="+scratch)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if err := again.Run(); again.ProcessState == nil {
		return 0, err
	}
	return again.ProcessState.ExitCode(), nil
}

func ip(commands ...string) error {
	batch := exec.Command("ip", "-batch", "-")
	batch.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := batch.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}

// enterWorld sets up the namespaces of the second run.
func enterWorld() error {
	world.entered = true
	err := onThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if world.internet, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		return ip("link set lo up", fmt.Sprint("link add wire type veth peer name wire netns ", os.Getpid()), "link set wire up",
			"address add "+publicAddress+"/24 dev wire", "address add "+privateAddress+" dev wire", "address add "+metadataAddress+" dev wire",
			"address add "+publicAddress6+"/64 dev wire nodad", "address add "+privateAddress6+" dev wire nodad")
	})
	if err == nil {
		err = ip("link set lo up", "link set wire up", "address add "+ownAddress+"/24 dev wire", "address add 2a0f:1::1/64 dev wire nodad",
			"route add default via "+publicAddress, "route add ::/0 via "+publicAddress6)
	}
	if err != nil {
		return err
	}
	settings := filepath.Join(scratch, "resolv.conf")
	return errors.Join(serveNames(), trustTestAuthority(),
		os.WriteFile(settings, []byte("nameserver 127.0.0.1\n"), 0o644), unix.Mount(settings, "/etc/resolv.conf", "", unix.MS_BIND, ""))
}

// onThread calls f on a thread that is then thrown away. TestMain holds the main one.
func onThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}

func needWorld(t *testing.T) {
	t.Helper()
	testenv.Need(t, world.entered, "root and iproute2, for a network of its own")
}

// onInternet calls f where new sockets and processes are on the far side.
func onInternet(t *testing.T, f func() error) {
	t.Helper()
	needWorld(t)
	check(t, onThread(func() error {
		if err := unix.Setns(int(world.internet.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	}))
}

// listenOnInternet listens on a free port of all the internet's addresses.
func listenOnInternet(t *testing.T) (listener net.Listener, port string) {
	t.Helper()
	onInternet(t, func() (err error) {
		listener, err = net.Listen("tcp", ":0")
		return err
	})
	t.Cleanup(func() { listener.Close() })
	return listener, portOf(listener)
}

func portOf(listener net.Listener) string {
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

var namesMade atomic.Int64

// newName returns a name that resolves to an address.
func newName(address string) string {
	name := fmt.Sprintf("host%d.world.test", namesMade.Add(1))
	world.names.Store(name, netip.MustParseAddr(address))
	return name
}

func serveNames() error {
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		return err
	}
	go func() {
		for buffer := make([]byte, 1500); ; {
			var message dnsmessage.Message
			if n, from, err := socket.ReadFrom(buffer); err == nil && message.Unpack(buffer[:n]) == nil {
				answer, _ := new(answerFor(message)).Pack()
				_, _ = socket.WriteTo(answer, from)
			}
		}
	}()
	return nil
}

func answerFor(m dnsmessage.Message) dnsmessage.Message {
	question := m.Questions[0]
	name := strings.TrimSuffix(question.Name.String(), ".")
	world.asked.Store(name, true)
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	found, _ := world.names.Load(name)
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	switch address, exists := found.(netip.Addr); {
	case !exists:
		m.RCode = dnsmessage.RCodeNameError
	case address.Is4() && question.Type == dnsmessage.TypeA:
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.As4()}}}
	case address.Is6() && question.Type == dnsmessage.TypeAAAA:
		m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
	}
	return m
}
