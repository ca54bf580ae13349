package recipe

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
)

// cliFor returns the start of a command that acts in a project, wherever an operator pastes it.
func cliFor(project string) string { return "sublet --project " + project }

// missingFor returns what a project lacks to run a recipe, each with the command by which an operator adds it.
func missingFor(r api.Recipe, o api.Overview) (missing []string) {
	sublet := cliFor(o.ProjectID)
	for _, needed := range r.Needs {
		// Without executor.run, the recipe still works in rent_exec.
		holds := func(g api.Grant) bool { return g.Grant == needed && !g.Expired }
		if needed != api.GrantRun && !slices.ContainsFunc(o.Grants, holds) {
			missing = append(missing, fmt.Sprintf("The grant %s: %s grant set %[1]s", needed, sublet))
		}
	}
	if r.Arguments.Network && len(o.AllowHosts) == 0 {
		missing = append(missing, "An allowed host: "+sublet+" project network --allow-hosts LIST")
	}
	if r.Missing != nil {
		return append(missing, r.Missing...) // which cover its secrets, since those are only examples
	}
	for _, value := range slices.Sorted(maps.Values(r.Arguments.Env)) {
		if scheme, name := admission.Reference(value); scheme != "" && !slices.Contains(o.Secrets, value) {
			missing = append(missing,
				fmt.Sprintf("The secret %s, within the grant: %s secret set %s", value, sublet, name))
		}
	}
	return slices.Compact(missing)
}
