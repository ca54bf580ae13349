package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"time"
)

const (
	crowd = 2000
	// A sandbox is sampled for a minute after its last call, and only then is idle.
	rest, watch = 70 * time.Second, 20 * time.Second
)

// crowd measures what idle sandboxes cost: in memory, in processor time, and to a command in another.
func (b *bench) crowd(ctx context.Context) error {
	s, err := b.server("--max-sandboxes", strconv.Itoa(crowd+1))
	if err != nil {
		return err
	}
	first, err := s.rent(ctx)
	if err != nil {
		return err
	}
	// These cannot take turns, so bash beside each shows whether the machine has changed.
	alone, among, bashBefore, bashAfter := s.exec("the same with one", first), s.exec(fmt.Sprint("rent_exec with ", crowd, " live"), first), bash(), bash()
	execs := turns{warmUp: 5, rounds: b.rounds, streak: 1}
	if err := b.interleave(ctx, execs, alone, bashBefore); err != nil {
		return err
	}
	time.Sleep(rest)
	busyBefore, freeBefore := busyCores(watch), counterIn("/proc/meminfo", "MemAvailable:")
	if err := many(ctx, crowd, clients, s.use(nil)); err != nil {
		return err
	}
	time.Sleep(rest)
	busy, each := 100*(busyCores(watch)-busyBefore), float64(freeBefore-counterIn("/proc/meminfo", "MemAvailable:"))/1024/crowd
	own := busyCoresOf(s.pid(), watch)
	if err := b.interleave(ctx, execs, among, bashAfter); err != nil {
		return err
	}
	fmt.Printf("An idle sandbox takes %.2f MiB of the machine's memory; goal %s.\n", each, verdict(each, 2.5))
	fmt.Printf("All of them add %.1f%% of a core to its idle load; goal %s.\n", busy, verdict(busy, 2))
	fmt.Printf("The server, bubblewrap and the guests themselves use %.1f%% of a core.\n", 100*own)
	bashAfter.name, bashBefore.name = "bash -c true meanwhile", "the same before"
	return report(comparison{among, alone, 1.2}, comparison{bashAfter, bashBefore, 0})
}

// busyCores returns how many processors' worth the whole machine uses in a while.
func busyCores(while time.Duration) float64 {
	before := readProcessorTime()
	time.Sleep(while)
	now := readProcessorTime()
	all := now.all - before.all
	return float64(runtime.NumCPU()) * (all - (now.idle - before.idle) - (now.stolen - before.stolen)) / all
}

// busyCoresOf does so for a process and its descendants.
func busyCoresOf(pid int, while time.Duration) float64 {
	before := processorTimeOfFamily(pid)
	time.Sleep(while)
	return (processorTimeOfFamily(pid) - before).Seconds() / while.Seconds()
}
