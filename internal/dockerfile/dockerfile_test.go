package dockerfile_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/internal/dockerfile"
)

func TestOnlyWhatIsReadIsSent(t *testing.T) {
	for source, want := range map[string][]string{
		"FROM a\nRUN true":                                                            nil,
		"FROM a\nCOPY ./src/ /go.* ../up /to/":                                        {"go.*", "src", "up"},
		"FROM a\nCOPY unused /\nFROM b\nADD x https://h/y /":                          {"x"},
		"FROM a AS one\nCOPY used /\nFROM b\nCOPY --from=one o /":                     {"used"},
		"FROM a\nCOPY src/$NAME /":                                                    {"."},
		"FROM a\nCOPY --parents */package.json /":                                     {"."},
		"FROM a\nRUN --mount=target=/x true":                                          {"."},
		"FROM a\nRUN --mount=source=lock,target=/x --mount=type=cache,target=/c true": {"lock"},
		"FROM a\nRUN --mount=source=lock,target=/x,ro=$RO true":                       {"."},
	} {
		plan, err := dockerfile.Parse(source, "", nil)
		if err != nil {
			t.Errorf("%q: %v", source, err)
		} else if got := plan.ContextPaths(); !slices.Equal(got, want) {
			t.Errorf("%q reads %q, want %q", source, got, want)
		}
	}
}

func TestArgumentsBeforeFromChooseTheBase(t *testing.T) {
	const source = "\ufeff\r\nARG NAME=a\r\nARG TAG=${NAME}1\r\n\r\nFROM --platform=$BUILDPLATFORM $NAME:$TAG\r\n"
	plan, err := dockerfile.Parse(source, "", map[string]string{"NAME": "b"})
	if err != nil || plan.Stages[0].BaseName != "b:b1" {
		t.Fatalf("got %+v, %v", plan, err)
	}
}

func TestVariablesCannotFillTheMemory(t *testing.T) {
	large, small := "ARG A="+strings.Repeat("x", 4000)+"\n", "ARG A="+strings.Repeat("x", 200)+"\n"
	for _, source := range []string{
		large + "ARG" + strings.Repeat(" B=$A", 5000),
		large + "ARG B=${A//x/" + strings.Repeat("y", 5000) + "}",
		large + `ARG B=${A//x/\}` + strings.Repeat("y", 5000) + "}",
		large + "ARG B=${A//x/$A$A}",
		small + "ARG B=${A//x/${A//x/${A//x/$A}}}",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := dockerfile.Parse(source+"\nFROM a", "", nil)
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), "add more") || used > 100 {
			t.Errorf("%.40q: %v, after %d MiB", source[strings.IndexByte(source, '\n'):], err, used)
		}
	}
	plan, err := dockerfile.Parse("ARG V=1.2.3 S=-\nFROM a:${V//./_}"+strings.Repeat("${V//./$S}", 2), "", nil)
	if err != nil || plan.Stages[0].BaseName != "a:1_2_31-2-31-2-3" {
		t.Errorf("got %+v, %v", plan, err)
	}
	if _, err := dockerfile.Parse(strings.Repeat("FROM a\n", 201), "", nil); err == nil {
		t.Error("201 stages are taken")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("ARG A=1\nFROM a:$A AS one\nRUN --mount=type=cache,target=/c <<END\nx\nEND\nFROM one\nCOPY --from=0 a b\n")
	f.Add("# escape=`\nFROM a\nADD [\"a b\", \"/\"]\nENV A=${B:-c}\nONBUILD RUN x")
	f.Fuzz(func(t *testing.T, source string) {
		plan, err := dockerfile.Parse(source, "", nil)
		if _, isLocated := errors.AsType[*dockerfile.Error](err); err != nil && !isLocated {
			t.Fatalf("the error is a %T", err)
		} else if err == nil && len(plan.Stages) == 0 {
			t.Fatal("the plan has no stage")
		} else if err == nil {
			plan.ContextPaths()
		}
	})
}
