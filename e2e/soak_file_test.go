package e2e

import (
	"path"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// A soakFolder is a /work: a workspace, or the scratch space of one sandbox.
type soakFolder struct {
	workspace string
	files     []*soakFile
	commands  []*soakCommand
}

// filesFolder has the files of a model, and must have no other.
const filesFolder = "files"

// A soakFile is a first line that no other file has, and then filler.
type soakFile struct{ path, heading, filler string }

func (b *soakSandbox) hasFile() bool { return len(b.work.files) > 0 }

func (b *soakSandbox) at(path string) api.AtPath {
	return api.AtPath{InSandbox: b.InSandbox, Path: path}
}

func (c *soakClient) hasFile() bool { return len(c.sandboxesThat((*soakSandbox).hasFile)) > 0 }

func (c *soakClient) pickFile() (*soakSandbox, *soakFile) {
	b := pick(c, c.sandboxesThat((*soakSandbox).hasFile))
	return b, pick(c, b.work.files)
}

// nextVersion gives a file, new or old, other content in the model.
func (c *soakClient) nextVersion(b *soakSandbox) *soakFile {
	file := &soakFile{path: filesFolder + "/" + c.newName()}
	if b.hasFile() && c.oneIn(2) {
		file = pick(c, b.work.files)
	} else {
		b.work.files = append(b.work.files, file)
	}
	file.heading, file.filler = c.newName()+"\n", strings.Repeat("x", 1<<c.random.IntN(19))
	return file
}

func (c *soakClient) writeFile() {
	b := pick(c, c.sandboxes)
	file := c.nextVersion(b)
	ask(c, c.project.WriteFile, api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: b.at(file.path)}, Content: file.heading + file.filler})
}

func (c *soakClient) editFile() {
	b, file := c.pickFile()
	r := api.EditFileRequest{AtPath: b.at(file.path), Old: file.heading, New: c.newName() + "\n"}
	// A repeat is refused if the edit was made.
	if _, err := persist(c, c.project.EditFile, r); !c.interrupted || api.CodeOf(err) == "" {
		check(c.t, err)
	}
	file.heading = r.New
	c.checkFile(b, file)
}

func (c *soakClient) readFile() { c.checkFile(c.pickFile()) }

func (c *soakClient) checkFile(b *soakSandbox, file *soakFile) {
	if got := ask(c, c.project.ReadFile, api.ReadFileRequest{AtPath: b.at(file.path)}).Content; got != file.heading+file.filler {
		c.t.Errorf("%s has %d bytes from %.20q, want %d from %q", file.path, len(got), got, len(file.heading+file.filler), file.heading)
	}
}

// checkFolder checks a sandbox's files, and how often each command has run there.
func (c *soakClient) checkFolder(b *soakSandbox) {
	for _, file := range b.work.files {
		c.checkFile(b, file)
	}
	listing, err := persist(c, c.project.ListFolder, api.ListFolderRequest{AtPath: b.at(filesFolder)})
	if api.CodeOf(err) != api.NotFound {
		check(c.t, err)
	}
	sameIDs(c.t, "the folder of files", listing.Entries, func(entry api.FileInfo) string { return path.Base(entry.Path) },
		b.work.files, func(file *soakFile) string { return path.Base(file.path) })
	lines, err := persist(c, c.project.ReadFile, api.ReadFileRequest{AtPath: b.at(runsFile)})
	if api.CodeOf(err) != api.NotFound {
		check(c.t, err)
	}
	runs, seen := map[string]int{}, map[string]bool{}
	for _, note := range runNote.FindAllStringSubmatch(lines.Content, -1) {
		if seen[note[0]] {
			c.soak.count("notes that one run wrote twice on a full disk")
		} else {
			runs[note[1]]++
		}
		seen[note[0]] = true
	}
	for _, cmd := range b.work.commands {
		if n := runs[cmd.name]; n < cmd.leastRuns || n > cmd.mostRuns {
			c.t.Errorf("%s, %s, ran %d times, want %d to %d", cmd.name, cmd.id, n, cmd.leastRuns, cmd.mostRuns)
		}
	}
}
