package guest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// enforce makes a cell that is interrupted stop, with all that it has started. It returns once the cell is answered.
// Ending the interpreter is the last resort, since that loses the context's variables.
func (c *cell) enforce() {
	select {
	case <-c.answered:
		return
	case <-c.interrupted:
	}
	insist, giveUp := make(chan struct{}, 1), make(chan struct{}, 1)
	defer c.table.afterRunning(guestapi.KillGrace, func() { insist <- struct{}{} })()
	defer c.table.afterRunning(guestapi.InterruptGrace, func() { giveUp <- struct{}{} })()
	children := offspring{cell: c, known: map[identity]bool{}}
	defer children.end()
	for begun := c.begun; ; {
		select {
		case <-c.answered:
			return
		case <-begun:
			begun = nil
			c.signalInterrupt(children.members(), syscall.SIGINT)
		case <-insist:
			// If it has not begun, what an earlier cell left running holds it up. A new interpreter is only slow.
			if begun == nil || c.count > 1 {
				c.signalInterrupt(children.members(), syscall.SIGKILL)
			}
		case <-giveUp:
			c.host.end(api.ReasonKilled)
		}
	}
}

// signalInterrupt tells the interpreter first, or it would go on when it saw a child die.
func (c *cell) signalInterrupt(children []int, forChildren syscall.Signal) {
	c.host.tellDriver(syscall.SIGINT, strconv.Itoa(c.count))
	signalAll(children, forChildren)
}

// tellDriver reaches an interpreter that is busy, in both the ways that drivers listen.
func (p *process) tellDriver(signal syscall.Signal, line string) {
	_ = syscall.Kill(p.pid, signal) // it may have just exited
	interrupts := p.interpreter.interrupts
	_ = interrupts.SetWriteDeadline(time.Now().Add(killTimeout))
	_, _ = fmt.Fprintln(interrupts, line) // a driver that goes by the signal has closed its end
}

// A moment tells the processes that were started before it from later ones. Their times alone are too coarse.
type moment struct{ tick, lastPID int }

func now() moment {
	var sinceBoot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) // which cannot fail
	load, _ := os.ReadFile("/proc/loadavg")
	lastPID, _ := strconv.Atoi(string(bytes.TrimSpace(load[bytes.LastIndexByte(load, ' ')+1:])))
	return moment{int(time.Duration(sinceBoot.Nano()) / clockTick), lastPID}
}

func (m moment) precedes(p processStat) bool {
	return p.started > m.tick || p.started == m.tick && p.pid > m.lastPID
}

// offspring are the processes that one cell has started. A server that an earlier cell left running is not among
// them, and neither are its new children.
type offspring struct {
	cell  *cell
	known map[identity]bool
}

func (o offspring) members() (members []int) {
	host := o.cell.host
	for _, p := range scanProcesses() {
		isOrphan := p.parent == 1 && p.session == host.pid || host.command.tag.claims(p)
		isNew := p.pid != host.pid && o.cell.began.precedes(p)
		if o.known[p.identity] || slices.Contains(members, p.parent) || isNew && (p.parent == host.pid || isOrphan) {
			o.known[p.identity] = true
			if !p.dead {
				members = append(members, p.pid)
			}
		}
	}
	return members
}

// end sends TERM, then KILL to what outlasts the grace period.
func (o offspring) end() {
	members := o.members()
	if len(members) == 0 {
		return
	}
	signalAll(members, syscall.SIGTERM)
	awaitAll(members, time.Now().Add(guestapi.KillGrace))
	deadline := time.Now().Add(killTimeout)
	for members = o.members(); len(members) > 0; members = o.members() {
		signalAll(members, syscall.SIGKILL)
		if !awaitAll(members, deadline) {
			return
		}
	}
}
