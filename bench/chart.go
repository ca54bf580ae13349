package main

import (
	"fmt"
	"html"
	"os"
	"strings"
)

// drawChart draws a bar for each measure's median. The first few are ours. Its colours suit a light page and a dark one.
func drawChart(file string, measures []*measure, ours int) error {
	const labels, bars, pitch = 250.0, 400.0, 28
	longest := 0.0
	for _, m := range measures {
		longest = max(longest, m.milliseconds(50))
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="730" height="%d" font-family="sans-serif" font-size="13" fill="#808893">`+"\n", pitch*(len(measures)+1))
	fmt.Fprintf(&svg, `<text x="%g" y="16">From the call to the result of bash -c true, median</text>`+"\n", labels)
	for i, m := range measures {
		name, colour, top, width := m.name, "#a0a8b3", pitch*(i+1), bars*m.milliseconds(50)/longest
		if i < ours {
			name, colour = "Sublet: "+name, "#3b82f6"
		}
		fmt.Fprintf(&svg, `<text x="%g" y="%d" text-anchor="end">%s</text><rect x="%g" y="%d" width="%.1f" height="20" fill="%s"/><text x="%.1f" y="%[2]d">%.1[9]f ms</text>`+"\n",
			labels-8, top+15, html.EscapeString(name), labels, top, width, colour, labels+width+6, m.milliseconds(50))
	}
	return os.WriteFile(file, []byte(svg.String()+"</svg>\n"), 0o644)
}
