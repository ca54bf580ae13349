package vault

import (
	"bytes"

	"golang.org/x/net/http/httpguts"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

var errTooShort = api.Errorf(api.InvalidArgument,
	"the value has under %d bytes apart from white space, which is too short to be masked; "+
		"pass it as an ordinary variable, or store it with hosts, which keeps it out of sandboxes", mask.MinBytes)

// chooseConfinement returns the confinement that a request names, or else the one that the secret has.
func chooseConfinement(r api.SetSecretRequest, slot store.SecretSlot) (api.Confinement, error) {
	chosen, err := chooseKind(r, slot)
	switch {
	case err != nil || r.InURL == nil:
	case !*r.InURL:
		chosen.InURL = nil
	case chosen.Hosts == nil:
		err = api.Errorf(api.InvalidArgument, "in_url is for a secret that has hosts; pass those too")
	default:
		chosen.InURL = r.InURL
	}
	return chosen, err
}

func chooseKind(r api.SetSecretRequest, slot store.SecretSlot) (api.Confinement, error) {
	choices := 0
	for _, chosen := range []bool{r.Hosts != nil, r.Sealed, r.SSHOnly, r.ProjectOwned, r.Plain} {
		if chosen {
			choices++
		}
	}
	switch {
	case choices > 1:
		return api.Confinement{}, api.Errorf(api.InvalidArgument,
			"pass only one of hosts, sealed, ssh_only, project_owned and plain")
	case r.ProjectOwned && r.Service != api.ProjectSecretService:
		return api.Confinement{}, api.Errorf(api.InvalidArgument,
			"project_owned is only for secrets of the service %s", api.ProjectSecretService)
	case choices == 0 && slot.SSHHost != "" && !slot.Earlier.Sealed:
		return api.Confinement{SSHOnly: true}, nil
	case choices == 0:
		return slot.Earlier.Confinement, nil
	case slot.SSHHost != "" && !r.Sealed && !r.SSHOnly:
		return api.Confinement{}, api.Errorf(api.Conflict,
			`the secret is the key of the SSH host %s, so it can only be sealed or for SSH hosts only; `+
				`to open it, first delete the host with "sublet ssh-host rm %[1]s"`, slot.SSHHost)
	case r.Hosts != nil:
		return r.Confinement, checkHosts(r.Hosts)
	}
	return r.Confinement, nil
}

func checkHosts(entries []string) error {
	if len(entries) == 0 {
		return api.Errorf(api.InvalidArgument,
			"hosts is empty; name the hosts that the secret is for, or pass plain to give sandboxes the value")
	}
	if hosts, err := egress.ParseList(entries); err != nil || !hosts.Specific() {
		return api.Errorf(api.InvalidArgument,
			"each of hosts must be a name, *.name or one address, with an optional :port; leave out any scheme or path")
	}
	return nil
}

// checkValue refuses a value that would not work under its record's confinement, or would show in output.
func checkValue(record store.Secret, value []byte) error {
	switch {
	case record.Sealed || record.SSHOnly:
		if _, err := sshrun.ParseKey(value); err != nil {
			return api.Errorf(api.InvalidArgument, "the secret is for SSH, and the value %v. Nothing was changed", err)
		}
	case record.Hosts != nil || record.ProjectOwned:
		return checkHeaderValue(bytes.TrimSpace(value))
	case !record.Masked:
		return errTooShort
	}
	return nil
}

func checkHeaderValue(value []byte) error {
	const rule = "the value goes into a header"
	switch {
	case text.IsUTF16(value):
		return api.Errorf(api.InvalidArgument, "%s, and %v", rule, text.ErrUTF16)
	case bytes.HasPrefix(value, []byte(text.BOM)):
		return api.Errorf(api.InvalidArgument, "%s, and it starts with a byte order mark; save it without one", rule)
	case len(value) == 0 || !httpguts.ValidHeaderFieldValue(string(value)):
		return api.Errorf(api.InvalidArgument, "%s, so it must be one line of text", rule)
	}
	return nil
}
