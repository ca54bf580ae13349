package web

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sublet-sh/sublet/api"
)

// settling is how soon after its last sample a sandbox had come to rest, since it would otherwise have another.
const settling = 5 * time.Second

// A chart is one measure over time. Its paths are in a box of 100 by 100, which the page stretches.
type chart struct {
	Kind, Title string
	// Now is the newest value, Of what it is set against, and Top the value at the upper edge.
	Now, Of, Top string
	Span         time.Duration
	// Line and Area are empty where the server cannot measure.
	Line, Area string
}

func chartsOf(sandbox api.Inspection) []chart {
	if len(sandbox.Samples) == 0 {
		return nil
	}
	return []chart{cpuChart(sandbox), memoryChart(sandbox)}
}

func cpuChart(sandbox api.Inspection) chart {
	c := chart{Kind: "cpu", Title: "CPU", Top: "100%"}
	if sandbox.Usage.CPUSeconds == nil || len(sandbox.Samples) == 0 {
		return c
	}
	c.Now, c.Of = fmt.Sprintf("%.0f%%", sandbox.Samples[len(sandbox.Samples)-1].CPUPercent), english.Plural(max(sandbox.CPUCount, 1), "processor", "")
	c.plot(sandbox.Samples, func(s api.Sample) float64 { return s.CPUPercent / 100 })
	return c
}

func memoryChart(sandbox api.Inspection) chart {
	c := chart{Kind: "memory", Title: "Memory"}
	if sandbox.Usage.MemoryBytes == nil {
		return c
	}
	used := func(s api.Sample) int64 {
		if s.MemoryBytes == nil {
			return 0
		}
		return *s.MemoryBytes
	}
	// Against the limit, most sandboxes would be a flat line.
	top, limit := int64(16<<20), int64(sandbox.MemoryMB)<<20
	for _, sample := range sandbox.Samples {
		for top < used(sample) {
			top *= 2
		}
	}
	c.Now, c.Of, c.Top = size(*sandbox.Usage.MemoryBytes), size(limit), size(top)
	c.plot(sandbox.Samples, func(s api.Sample) float64 { return float64(used(s)) / float64(top) })
	return c
}

// plot draws samples, of which there is at least one, each at a height from 0 to 1. The newest is at the right edge.
func (c *chart) plot(samples []api.Sample, height func(api.Sample) float64) {
	first, last := samples[0].Time, samples[len(samples)-1].Time
	c.Span = max(last.Sub(first), 30*time.Second)
	x := func(t time.Time) float64 { return 100 - 100*last.Sub(t).Seconds()/c.Span.Seconds() }
	var points []string
	for i, sample := range samples {
		y := 100 - 100*height(sample)
		// A sandbox at rest is not sampled, and a slope across that time would show use that never was.
		if i > 0 && sample.Time.Sub(samples[i-1].Time) > 3*settling {
			points = append(points, fmt.Sprintf("%.2f,%.1f", x(samples[i-1].Time.Add(settling)), y))
		}
		points = append(points, fmt.Sprintf("%.2f,%.1f", x(sample.Time), y))
	}
	c.Line = "M" + points[0] + "L" + strings.Join(points, " ")
	c.Area = fmt.Sprintf("%sV100H%.2fZ", c.Line, x(first))
}
