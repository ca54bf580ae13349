package guest

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
)

// An identity tells a process from a later one with the same number.
type identity struct{ pid, started int }

type processStat struct {
	identity
	parent, session       int
	name                  string
	dead, stopped         bool
	onlyForked            bool // it has not called exec since
	residentPages, faults int64
	ticks                 int64 // of processor time, with that of the children that it has reaped
}

// scanProcesses lists parents before their children. A shell that saw its child
// die before its own signal came would go on to its next command.
func scanProcesses() []processStat {
	all := slices.DeleteFunc(readProcesses(), func(p processStat) bool { return p.session <= 1 })
	slices.SortFunc(all, func(a, b processStat) int { return cmp.Or(a.started-b.started, a.pid-b.pid) })
	return all
}

// readProcesses returns every process but the guest.
func readProcesses() []processStat {
	entries, _ := os.ReadDir("/proc")
	var all []processStat
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == 1 {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The name, in brackets, can hold anything. Fields are numbered from after it.
		const state, parent, session, flags, faults, threads, started, resident = 0, 1, 3, 6, 7, 17, 19, 21
		nameEnd := bytes.LastIndexByte(stat, ')')
		fields := bytes.Fields(stat[nameEnd+1:])
		if len(fields) <= resident {
			continue
		}
		// A process whose first thread has exited reads as a zombie while the others run.
		p := processStat{identity: identity{pid: pid}, dead: fields[state][0] == 'Z' && string(fields[threads]) == "1"}
		p.stopped = fields[state][0] == 'T' || fields[state][0] == 't'
		p.parent, _ = strconv.Atoi(string(fields[parent]))
		p.session, _ = strconv.Atoi(string(fields[session]))
		p.started, _ = strconv.Atoi(string(fields[started]))
		p.residentPages, _ = strconv.ParseInt(string(fields[resident]), 10, 64)
		p.faults, _ = strconv.ParseInt(string(fields[faults]), 10, 64)
		const firstTime, lastTime = 11, 14
		for _, field := range fields[firstTime : lastTime+1] {
			ticks, _ := strconv.ParseInt(string(field), 10, 64)
			p.ticks += ticks
		}
		const forkNoExec = 0x40
		bits, _ := strconv.Atoi(string(fields[flags]))
		p.name = string(stat[bytes.IndexByte(stat, '(')+1 : nameEnd])
		p.onlyForked = bits&forkNoExec != 0
		all = append(all, p)
	}
	return all
}
