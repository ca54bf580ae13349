package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"text/tabwriter"
	"time"
)

// A measure is something that is timed again and again.
type measure struct {
	name string
	run  func(context.Context) error
	// timed takes the place of run, for what another program times.
	timed func() (time.Duration, error)
	// tidy, if set, follows each run and is not timed.
	tidy    func(context.Context) error
	samples []time.Duration
}

// A comparison sets a measure against its floor. The goal, unless 0, bounds the ratio of their medians.
type comparison struct {
	ours, floor *measure
	goal        float64
}

// compare takes the run's rounds, divided by every, of each measure, and prints them.
func (b *bench) compare(ctx context.Context, every int, rows ...comparison) error {
	rounds := max(b.rounds/every, 1)
	return b.compareIn(ctx, turns{warmUp: 1 + rounds/50, rounds: rounds, streak: 1}, rows...)
}

func (b *bench) compareIn(ctx context.Context, t turns, rows ...comparison) error {
	var measures []*measure
	for _, row := range rows {
		for _, m := range []*measure{row.ours, row.floor} {
			if !slices.Contains(measures, m) {
				measures = append(measures, m)
			}
		}
	}
	if err := b.interleave(ctx, t, measures...); err != nil {
		return err
	}
	return report(rows...)
}

// turns say how measures alternate: in each round, each takes a streak of samples. Those of the warm-up are dropped.
type turns struct{ warmUp, rounds, streak int }

// afterStreak is long enough for a pool to refill and clear away, which must not be timed as part of a floor.
const afterStreak = 300 * time.Millisecond

func (b *bench) interleave(ctx context.Context, t turns, measures ...*measure) error {
	order := rand.New(rand.NewPCG(1, 1))
	for round := range t.warmUp + t.rounds {
		// In a fixed order, one measure would always follow another's teardown, or find bash in the cache.
		order.Shuffle(len(measures), reflect.Swapper(measures))
		for _, m := range measures {
			for range t.streak {
				if err := m.sample(ctx, b.pause, round >= t.warmUp); err != nil {
					return fmt.Errorf("%s: %w", m.name, err)
				}
			}
			if t.streak > 1 {
				time.Sleep(afterStreak)
			}
		}
	}
	return nil
}

func (m *measure) sample(ctx context.Context, pause time.Duration, keep bool) error {
	time.Sleep(pause)
	took, err := m.once(ctx)
	if keep {
		m.samples = append(m.samples, took)
	}
	if err == nil && m.tidy != nil {
		err = m.tidy(ctx)
	}
	return err
}

func (m *measure) once(ctx context.Context) (time.Duration, error) {
	if m.timed != nil {
		return m.timed()
	}
	began := time.Now()
	err := m.run(ctx)
	return time.Since(began), err
}

// milliseconds returns a percentile of the samples.
func (m *measure) milliseconds(percentile int) float64 {
	slices.Sort(m.samples)
	return m.samples[((len(m.samples)-1)*percentile+50)/100].Seconds() * 1000
}

func report(rows ...comparison) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "measure\tmedian, p99 ms\tfloor\tmedian, p99 ms\tratio\tgoal")
	times := func(m *measure) string {
		return fmt.Sprintf("%s\t%.2f, %.2f", m.name, m.milliseconds(50), m.milliseconds(99))
	}
	for _, row := range rows {
		ratio := row.ours.milliseconds(50) / row.floor.milliseconds(50)
		fmt.Fprintf(table, "%s\t%s\t%.2fx\t%s\n", times(row.ours), times(row.floor), ratio, verdict(ratio, row.goal))
	}
	return table.Flush()
}

func verdict(figure, most float64) string {
	switch {
	case most == 0:
		return ""
	case figure > most:
		return fmt.Sprintf("%g MISSED", most)
	}
	return fmt.Sprintf("%g met", most)
}
