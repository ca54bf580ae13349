package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var (
	soakSeed    = flag.Uint64("soak.seed", 0, "fixes the clients' choices and the moments of the kills, but not how they interleave (default: a new one)")
	soakClients = flag.Int("soak.clients", 10, "clients that call at once")
	soakKills   = flag.Int("soak.kills", 7, "times that the server is killed")
	soakMode    = flag.String("soak.mode", string(ownMode()), "who runs the server: root, subordinate or single")
)

const (
	clientsPerProject = 5
	longestUptime     = 2 * time.Second
	longestStartup    = 150 * time.Millisecond
)

// A soak is a server that is killed, and whose disk is filled, again and again under clients, each of which keeps a model of what it was told.
type soak struct {
	server   *server
	projects []*soakProject
	// secretPrefix starts every secret's value.
	secretPrefix string
	// echoHost and echoPort are all that sandboxes may reach. They are empty outside the made-up world.
	echoHost, echoPort string
	// phase is odd from just before a kill until the next server is ready.
	phase atomic.Int64
	// disk holds the state folder, in the made-up world. Its diskPhase is odd while it is being kept full.
	disk      *smallDisk
	diskPhase atomic.Int64

	mu    sync.Mutex
	tally map[string]int
}

// TestSoak is not parallel, since it takes all the processors and counts mounts.
func TestSoak(t *testing.T) {
	onlyBubblewrap(t, "a job cannot tell its host ids, by which the soak counts spares")
	seed := cmp.Or(*soakSeed, rand.Uint64())
	t.Logf("-soak.seed=%d -soak.clients=%d -soak.kills=%d -soak.mode=%s", seed, *soakClients, *soakKills, *soakMode)
	s := newSoak(t)
	before := s.atRest(t)

	working, windDown := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer windDown()
	for n := range *soakClients {
		clients.Go(func() {
			t.Run(fmt.Sprint("client-", n), func(t *testing.T) { s.newClient(t, seed, n).work(working) })
		})
	}
	s.killRepeatedly(t, rand.New(rand.NewPCG(seed, 0)))
	time.Sleep(longestUptime / 2) // only the last server can show what it leaks
	windDown()
	clients.Wait()
	t.Log(s.report())
	if t.Failed() {
		return // a client that gave up has left things behind
	}

	for _, p := range s.projects {
		p.checkBooks(t)
	}
	s.checkNothingLeaked(t, before)
	s.server.holdsNone(t, s.secretPrefix)
	s.server.stop(t, syscall.SIGTERM)
	s.server.checkDatabase(t)
	s.checkLog(t)
}

func newSoak(t *testing.T) *soak {
	s := &soak{secretPrefix: newValue(), tally: map[string]int{}}
	flags := []string{"--keep-memory", "1s", "--spares", "1", "--max-rate", "1000000"}
	if world.entered {
		s.echoHost, s.echoPort = newName(publicAddress), newEchoServer(t)
		s.disk = new(newSmallDisk(t, inAFile(soakDiskMB)))
		s.server = s.disk.newServer(t, mode(*soakMode), flags...)
	} else {
		s.server = newServer(t, mode(*soakMode), flags...)
	}
	s.server.start(t)
	for n := 0; n < *soakClients; n += clientsPerProject {
		s.projects = append(s.projects, s.newProject(t))
	}
	return s
}

func (s *soak) killRepeatedly(t *testing.T, random *rand.Rand) {
	for left := *soakKills; left > 0 && !t.Failed(); left-- {
		time.Sleep(upTo(random, longestUptime))
		kill := func() {
			s.phase.Add(1)
			s.server.stop(t, syscall.SIGKILL)
		}
		switch {
		case s.disk == nil || left%3 != 0:
			kill()
		case left%2 == 0:
			s.withFullDisk(t, upTo(random, longestFullDisk), kill)
			s.count("kills on a full disk")
		default:
			s.withFullDisk(t, upTo(random, longestFullDisk), func() {})
			time.Sleep(upTo(random, longestUptime))
			kill()
		}
		s.count("kills while serving")
		for ; left > 1 && random.IntN(5) == 0; left-- {
			s.killWhileStarting(t, upTo(random, longestStartup))
			s.count("kills while starting")
		}
		s.server.start(t)
		s.phase.Add(1)
	}
}

// killWhileStarting cuts short a server's recovery from the kill before.
func (s *soak) killWhileStarting(t *testing.T, after time.Duration) {
	log := must(os.OpenFile(string(s.server.state)+".log", os.O_WRONLY|os.O_APPEND, 0))(t)
	defer log.Close()
	starting := s.server.cli(append([]string{"serve", "--listen", strings.TrimPrefix(s.server.url, "http://")}, s.server.flags...)...)
	starting.Stderr = log
	check(t, starting.Start())
	time.Sleep(after)
	check(t, starting.Process.Kill())
	if err := starting.Wait(); starting.ProcessState.Exited() {
		t.Errorf("a starting server exited by itself: %v", err)
	}
	check(t, s.server.state.AwaitStop())
}

func upTo(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(longest)))
}

func (s *soak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what]++
}

func (s *soak) report() string {
	var lines strings.Builder
	for _, what := range slices.Sorted(maps.Keys(s.tally)) {
		fmt.Fprintf(&lines, "\n%7d %s", s.tally[what], what)
	}
	return lines.String()
}
