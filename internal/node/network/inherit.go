package network

import (
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"
)

func (s StandIns) clone() StandIns {
	cloned := StandIns{map[string]string{}, map[string]string{}, map[string]agent{}}
	maps.Copy(cloned.Placeholders, s.Placeholders)
	maps.Copy(cloned.Inherited, s.Inherited)
	maps.Copy(cloned.Agents, s.Agents)
	return cloned
}

// byPlaceholder returns the secret of every placeholder that is good in the sandbox.
func (s StandIns) byPlaceholder() map[string]string {
	secrets := s.clone().Inherited
	for secret, placeholder := range s.Placeholders {
		secrets[placeholder] = secret
	}
	return secrets
}

// References returns each secret that has a stand-in once, as an env would name it.
func (s StandIns) References() (references []string) {
	for _, secret := range s.byPlaceholder() {
		references = append(references, api.VaultScheme+secret)
	}
	for _, a := range s.Agents {
		references = append(references, api.AgentScheme+a.Secret)
	}
	slices.Sort(references)
	return slices.Compact(references)
}

// ForCopy returns the stand-ins without those of some references, and with new ids for the agents' processes.
func (s StandIns) ForCopy(without []string, newIDs map[string]string) StandIns {
	copied := StandIns{Inherited: s.byPlaceholder(), Agents: map[string]agent{}}
	maps.DeleteFunc(copied.Inherited, func(_, secret string) bool {
		return slices.Contains(without, api.VaultScheme+secret)
	})
	for path, a := range s.Agents {
		id, known := newIDs[a.ProcessID]
		if (known || a.ProcessID == "") && !slices.Contains(without, api.AgentScheme+a.Secret) {
			copied.Agents[path] = agent{a.Secret, id}
		}
	}
	return copied
}

// Inherit makes good here the stand-ins that the processes of a restored sandbox have in their memory. Commands that
// start later get placeholders of this sandbox's own. Call [Link.ResumeAgents] afterwards.
func (l *Link) Inherit(from StandIns) error {
	return l.changeStandIns(func(own StandIns) {
		for placeholder, secret := range from.byPlaceholder() {
			if own.Placeholders[secret] != placeholder {
				own.Inherited[placeholder] = secret
			}
		}
		maps.Copy(own.Agents, from.Agents)
	})
}
