package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A dice is code that sets seeds and defines draw, which gives a word from each generator.
type dice struct {
	language      api.Language
	prepare, draw string
	// busy writes a draw to a file, once the file "go" is there.
	busy string
}

var allDice = []dice{
	{
		api.Python, `import os, random, ssl, tempfile, time
random.seed(1)
def draw():
    with tempfile.NamedTemporaryFile() as file:
        return f"{random.random()} {ssl.RAND_bytes(16).hex()} {file.name}"
draw()`, "print(draw())", `open("python.busy", "w").close()
while not os.path.exists("go"): time.sleep(0.02)
with open("python.drawn", "w") as file: print(draw(), file=file)`,
	},
	{
		api.JavaScript, `const nodeCrypto = require("crypto"), fs = require("fs"), kept = Math.random
const hex = (bytes) => Buffer.from(bytes).toString("hex")
const draw = () => [Math.random(), kept(), hex(nodeCrypto.randomBytes(16)), nodeCrypto.randomUUID(),
  nodeCrypto.randomInt(2 ** 47), hex(nodeCrypto.webcrypto.getRandomValues(new Uint8Array(16))),
  nodeCrypto.generateKeyPairSync("ed25519").privateKey.export({ format: "jwk" }).d].join(" ")
draw()`, "console.log(draw())", `fs.writeFileSync("javascript.busy", "")
while (!fs.existsSync("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20)
fs.writeFileSync("javascript.drawn", draw() + "\n")`,
	},
	{
		api.Bash, `RANDOM=1; draw() { echo $RANDOM-$RANDOM-$RANDOM; }`, "draw",
		`(touch bash.busy; until [ -e go ]; do sleep 0.1; done; exit 7) & wait $!
[ $? = 7 ] && draw >bash.drawn`,
	},
}

// draws are the words that sandboxes have drawn, each with who drew it.
type draws map[string]string

func (d draws) add(t *testing.T, who, words string) {
	t.Helper()
	equal(t, who+" has drawn", words != "", true)
	for i, word := range strings.Fields(words) {
		if other, repeats := d[word]; repeats {
			t.Errorf("word %d of %s, %s, is the same as in %s", i, who, word, other)
		}
		d[word] = who
	}
}

func rentWithDice(t *testing.T, s *server) box {
	t.Helper()
	testenv.NeedPrograms(t, "python3", "node")
	b := s.inGVisor(t, api.CreateSandboxRequest{Env: systemPath})
	for _, d := range allDice {
		b.value(t, d.language, d.prepare)
	}
	return b
}

func TestContextsDrawTheirOwnNumbersInACopy(t *testing.T) {
	t.Parallel()
	b := rentWithDice(t, sharedGVisorServer(t, ownMode()).newProject(t, allGrants...))
	drawn := draws{}
	for i, member := range append([]box{b}, b.forksWithMemory(t, 2)...) {
		equal(t, "the count of copies", member.sh(t, "cat /dev/sublet-copies"), fmt.Sprintln(min(i, 1)))
		for _, d := range allDice {
			ran := member.cell(t, d.language, d.draw)
			equal(t, "its complaints", ran.Stderr, "")
			drawn.add(t, fmt.Sprint(d.language, " in sandbox ", i), valueOf(t, ran))
		}
		// A copy is reseeded once, and the original never.
		if i > 0 {
			member.py(t, "random.seed(1); random.random()")
		}
		equal(t, "a seed", member.py(t, "random.random()"), pythonsDraws[2-min(i, 1)])
		must(member.TerminateSandbox(t.Context(), member.InSandbox))(t)
	}
}

// pythonsDraws are the first after random.seed(1).
var pythonsDraws = []string{"0.13436424411240122", "0.8474337369372327", "0.763774618976614"}

func TestRunningCellsDrawTheirOwnNumbersInACopy(t *testing.T) {
	slowUnderGVisor(t)
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := rentWithDice(t, s)
		ended := make(chan error, len(allDice))
		for _, d := range allDice {
			go func() { ended <- errorOf(b.tryCell(t, api.Cell{Language: d.language, Code: d.busy, TimeoutS: 240})) }()
			b.sh(t, "until [ -e "+string(d.language)+".busy ]; do sleep 0.1; done")
		}
		drawn := draws{}
		for i, member := range append([]box{b}, b.forksWithMemory(t, 2)...) {
			member.sh(t, "touch go")
			for _, d := range allDice {
				member.value(t, d.language, d.draw) // which waits for the busy one
				drawn.add(t, fmt.Sprint(d.language, " in sandbox ", i), member.sh(t, "cat "+string(d.language)+".drawn"))
			}
		}
		for range allDice {
			check(t, <-ended)
		}
	})
}

func TestNumpyIsReseededInACopyAndNotByAPause(t *testing.T) {
	slowUnderGVisor(t)
	eachGVisorProject(t, func(t *testing.T, s *server) {
		b := rentWithDice(t, s)
		testenv.Need(t, b.cell(t, api.Python, "import numpy").Error == nil, "the distribution's numpy")
		const both = "print(random.random(), numpy.random.random())"
		const seed = "random.seed(1); numpy.random.seed(1)"
		seeded, bashSeeded := b.py(t, seed+"; "+both+"; "+seed), b.value(t, api.Bash, "RANDOM=1; draw; RANDOM=1")
		snapshot := b.snapshotWithMemory(t)
		b.hibernate(t)
		must(b.ResumeSandbox(t.Context(), api.ResumeSandboxRequest{InSandbox: b.InSandbox}))(t)
		equal(t, "after a pause", b.py(t, both), seeded)
		equal(t, "bash after a pause", b.value(t, api.Bash, "draw"), bashSeeded)

		drawn := draws{}
		drawn.add(t, "the original", seeded)
		drawn.add(t, "a sandbox from the snapshot", s.rent(t, api.CreateSandboxRequest{SnapshotID: snapshot}).py(t, both))
		for range 2 {
			must(b.RollBackSandbox(t.Context(), api.RollbackRequest{InSandbox: b.InSandbox, SnapshotID: snapshot}))(t)
			drawn.add(t, "a rollback", b.py(t, both))
		}
	})
}
