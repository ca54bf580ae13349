package draft

import (
	"context"
	"fmt"
	"strings"
)

// A commit is one of git's, taken apart far enough to give it another tree and other parents.
type commit struct {
	tree    string
	parents []string
	// headers are the others, without any signature. Each ends with a line break.
	headers []string
	message string
}

func (g git) readCommit(ctx context.Context, id string) (c commit, err error) {
	text, err := g.feed(ctx, "", "cat-file", "commit", id)
	head, message, _ := strings.Cut(text, "\n\n")
	c.message = message
	for line := range strings.Lines(head + "\n") {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); key {
		case "tree":
			c.tree = value
		case "parent":
			c.parents = append(c.parents, value)
		case "author", "committer", "encoding":
			c.headers = append(c.headers, line)
		}
	}
	return c, err
}

func (c commit) bytes() []byte {
	text := fmt.Appendf(nil, "tree %s\n", c.tree)
	for _, parent := range c.parents {
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	return fmt.Appendf(text, "%s\n%s", strings.Join(c.headers, ""), c.message)
}
