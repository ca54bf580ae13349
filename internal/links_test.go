package internal_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // with a colon, it leads to another site
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksInTheManualResolve(t *testing.T) {
	front, _ := filepath.Glob("../*.md")
	pages, _ := filepath.Glob("../docs/*.md")
	anchors := map[string][]string{}
	for _, page := range slices.Concat(front, pages) {
		for _, match := range link.FindAllStringSubmatch(proseOf(t, page), -1) {
			name, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, name)
				continue
			}
			if anchor != "" && anchors[target] == nil {
				anchors[target] = anchorsOf(proseOf(t, target))
			}
			if anchor != "" && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s links to %s, and there is no such heading", page, match[1])
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := proseOf(t, "../README.md")
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range pages {
		if !strings.Contains(readme, "](docs/"+filepath.Base(page)+") |") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

func proseOf(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return fencedCode.ReplaceAllString(string(text), "")
}

// anchorsOf returns the ids that GitHub gives a page's headings.
func anchorsOf(prose string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}
