package draft

import (
	"cmp"
	"regexp"
	"strings"
)

var identity = regexp.MustCompile(`^(author|committer) (.*?) ?<(.*)> (\d+ [-+]\d+)\n$`)

// sign has the user's git write each new commit again, with a signature.
func (d *delivery) sign() error {
	// A commit that the host or a remote has must keep its id.
	ids, err := d.repo.commitsOf(d.ctx, d.newTip, append(d.repo.tips(), remoteTips(d.moved)...)...)
	if err != nil {
		return err
	}
	signed := map[string]string{}
	for _, id := range ids {
		c, err := d.repo.readCommit(d.ctx, id)
		if err != nil {
			return err
		}
		signer := d.repo.withRealID()
		for _, header := range c.headers {
			if parts := identity.FindStringSubmatch(header); parts != nil {
				prefix := "GIT_" + strings.ToUpper(parts[1])
				signer = signer.with(prefix + "_DATE=@" + parts[4])
				// The signer is the committer, and gpg finds the key by that name.
				if parts[1] == "author" || d.repo.settings.get("user.email") == "" {
					signer = signer.with(prefix+"_NAME="+parts[2], prefix+"_EMAIL="+parts[3])
				}
			}
		}
		args := []string{"commit-tree", "-S", c.tree}
		for _, parent := range c.parents {
			if next, found := signed[parent]; found {
				parent = next
			}
			args = append(args, "-p", parent)
		}
		output, err := signer.feed(d.ctx, c.message, args...)
		if err != nil {
			return refusal("nothing was applied, since commit.gpgsign is set and a commit cannot be signed; "+
				"a key with a passphrase must be in an agent. The cause: %v", err)
		}
		signed[id] = strings.TrimSpace(output)
	}
	for id, unsigned := range d.After.Rewritten {
		d.After.Rewritten[id] = cmp.Or(signed[unsigned], unsigned)
	}
	if tip, found := signed[d.newTip]; found {
		d.newTip = tip
	}
	return nil
}
