package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// npmRegistry serves the one package "answer".
func npmRegistry(t *testing.T) http.Handler {
	var archive bytes.Buffer
	packed := gzip.NewWriter(&archive)
	files := tar.NewWriter(packed)
	check(t, files.AddFS(fstest.MapFS{
		"package/package.json": {Data: []byte(`{"name":"answer","version":"1.0.0"}`), Mode: 0o644},
		"package/index.js":     {Data: []byte("module.exports = 42"), Mode: 0o644},
	}))
	check(t, errors.Join(files.Close(), packed.Close()))
	routes := http.NewServeMux()
	routes.Handle("/answer.tgz", saying(archive.String()))
	routes.HandleFunc("/answer", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"name":"answer","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"answer","version":"1.0.0","dist":{"tarball":"https://%s/answer.tgz"}}}}`, r.Host)
	})
	return routes
}

func TestEveryRecipeWorksAsItIsGiven(t *testing.T) {
	needWorld(t)
	testenv.NeedPrograms(t, "npm")
	t.Parallel()
	s, token, host := startServer(t, asRoot, "--toolchains", "--spares", "0"), newValue(), newSSHServer(t)
	project := map[string]string{
		"package.json": `{"dependencies":{"answer":"1"},"scripts":{"test":"node -p \"'it is ' + require('answer')\""}}`,
		".gitignore":   "node_modules",
	}
	byHTTPS, bySSH := newRepository(t, asRoot, project), newRepository(t, asSingle, project)
	forge, registry := newSite(t, "https", gitHandler(t, byHTTPS, token)), newSite(t, "https", npmRegistry(t))
	s.confined(t, "other/key", "dummy-value", registry.name)
	s.confined(t, "work/token", token, forge.name)
	s.declare(t, "web", host, true)
	must(s.admin(t).SetDefaults(t.Context(), api.SetDefaultsRequest{InProject: s.project, Defaults: api.Defaults{Env: map[string]string{
		"GIT_REPOSITORY": forge.url + "/repository.git", "GIT_SSH_REPOSITORY": "ssh://tester@" + host.name + ":" + host.port + bySSH,
		"DEPLOY_PATH": host.folder + "/my app", "npm_config_registry": registry.url,
	}}}))(t)
	must(s.admin(t).SetRecipe(t.Context(), api.SetRecipeRequest{InRecipe: api.InRecipe{InProject: s.project, Name: "change"}, Description: "Change a file.", Command: "echo $TEXT >file", Env: map[string]string{"TEXT": "changed"}}))(t)

	type given struct {
		Name      string
		Arguments json.RawMessage
	}
	recipes, ran := call[struct{ Recipes []given }](t, s, "executor_sandbox", `{"project_id":"default"}`).Recipes, map[string]bool{}
	run := func(names ...string) (output string) {
		for _, name := range names {
			job := call[api.Job](t, s, "executor_run", string(recipes[slices.IndexFunc(recipes, func(r given) bool { return r.Name == name })].Arguments))
			equal(t, name+" "+job.Output, job.Outcome, exited(0))
			output, ran[name] = output+job.Output, true
		}
		return output
	}
	const lastCommit = "git log -1 --format='%an: %s' && git show main:file"
	contains(t, run("git_clone_https", "git_clone_https", "install_and_test", "change", "git_push_https", "git_push_https"), "it is 42")
	equal(t, "pushed by HTTPS", gitIn(t, asRoot, byHTTPS, lastCommit), "Sublet agent: Update\nchanged\n")
	s.holdsNone(t, token)
	must(s.DeleteWorkspace(t.Context(), api.InWorkspace{InProject: s.project, Name: "default"}))(t)
	contains(t, run("git_clone_ssh", "change", "git_push_ssh", "deploy_ssh", "look_around", "use_a_secret"), "package.json")
	equal(t, "pushed by SSH", gitIn(t, asSingle, bySSH, lastCommit), "Sublet agent: Update\nchanged\n")
	equal(t, "deployed", host.file(t, "my app/file"), "changed\n")
	equal(t, "entries deployed", len(must(os.ReadDir(filepath.Join(host.folder, "my app")))(t)), 3)
	equal(t, "recipes that ran", len(ran), len(recipes))

	// A job's sandbox is gone before it can be searched, and this one is not.
	b := s.online(t, nil)
	inSandbox := func(name string) api.ExecResult {
		r := decode[api.RecipeArguments](t, string(recipes[slices.IndexFunc(recipes, func(r given) bool { return r.Name == name })].Arguments))
		return must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: r.Command, Env: r.Env}}))(t)
	}
	for _, name := range []string{"git_clone_https", "git_push_https", "deploy_ssh"} {
		equal(t, name+" in rent_exec", inSandbox(name).Outcome, exited(0))
	}
	contains(t, inSandbox("git_clone_ssh").Stderr, "holds a clone of https://")
	contains(t, inSandbox("git_push_ssh").Stderr, "needs git_push_https")
	s.holdsNoneInside(t, append(host.keyLines(t), token)...)
}

func TestOperatorsRecipes(t *testing.T) {
	s := oneProject(t, allGrants...)
	value, at := newValue(), api.InRecipe{InProject: s.project, Name: "look_around"}
	own := api.SetRecipeRequest{InRecipe: at, Description: "Ours.", Command: "tree", Env: s.secret(t, "a/b", value), Network: true}
	equal(t, "what it needs", must(s.admin(t).SetRecipe(t.Context(), own))(t).Needs, []api.GrantName{api.GrantRun, api.GrantEgress, api.GrantSecrets})
	commands := func() (all []string) {
		for _, r := range must(s.Overview(t.Context(), s.project))(t).Recipes {
			if r.Name == at.Name {
				all = append(all, r.Arguments.Command)
			}
		}
		return all
	}
	equal(t, "in place of the built-in one", commands(), []string{"tree"})
	own.Env = map[string]string{"S": value}
	refused(t, errorOf(s.admin(t).SetRecipe(t.Context(), own)), api.InvalidArgument, "vault://a/b")
	must(s.admin(t).DeleteRecipe(t.Context(), at))(t)
	equal(t, "once it is deleted", commands(), []string{"ls -la"})
}
