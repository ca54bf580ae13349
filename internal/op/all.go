package op

import (
	"slices"
	"sync"

	"github.com/sublet-sh/sublet/api"
)

// All returns every operation. It is a function so that the CLI and a guest, which
// may be this same binary, do not build them as they start.
var All = sync.OnceValue(func() []*Operation {
	return slices.Concat(
		needing(api.GrantRent, sandboxOperations(), pauseOperations(), processOperations(), codeOperations(), terminalOperations(),
			fileOperations(), folderOperations(), diffOperations(), networkOperations(), sshAccessOperations(),
			forAnyone(sandboxOversight())),
		needing(api.GrantSecrets, projectSecretOperations()),
		needing(api.GrantRun, jobOperations(), jobTerminalOperations(), buildOperations(),
			forAnyone(jobOversight(), builtImageOperations())),
		needingEither(overviewOperations(), forAnyone(workspaceOperations(), workspaceFileOperations(), draftOperations(),
			snapshotOperations(), builtImageLists())),
		forAnyone(identityOperations(), sessionOperations()),
		forAdmins(projectOperations(), defaultsOperations(), limitsOperations(), networkPolicyOperations(), tokenOperations(), grantOperations(),
			secretOperations(), sshHostOperations(), recipeOperations(), applyOperations(), imageOperations(), auditOperations(), nodeOperations(), serverOperations()))
})

// needing makes a project need a grant, and has each tool say so.
func needing(grant api.GrantName, families ...[]*Operation) []*Operation {
	return each(families, func(o *Operation) {
		o.Grants = []api.GrantName{grant}
		if !o.RESTOnly {
			o.Description += " It needs the grant " + string(grant) + "."
		}
	})
}

// needingEither is for what serves both ways of running commands.
func needingEither(families ...[]*Operation) []*Operation {
	return each(families, func(o *Operation) { o.Grants = []api.GrantName{api.GrantRun, api.GrantRent} })
}

// forAnyone opens operations to the admin as well as to a project's tokens. None is a tool.
func forAnyone(families ...[]*Operation) []*Operation {
	return each(families, func(o *Operation) { o.Audience, o.RESTOnly = Anyone, true })
}

func forAdmins(families ...[]*Operation) []*Operation {
	return each(families, func(o *Operation) { o.Audience, o.RESTOnly = Admins, true })
}

func each(families [][]*Operation, change func(*Operation)) []*Operation {
	operations := slices.Concat(families...)
	for _, o := range operations {
		change(o)
	}
	return operations
}
