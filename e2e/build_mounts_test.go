package e2e

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

func TestBuildMountsOneThingInAnother(t *testing.T) {
	eachWorkbench(t, func(t *testing.T, w workbench) {
		const value = "dummy-nested-build-token"
		flag := "--secret=id=token,src=" + w.secret(t, "ci/token", value)["S"]
		w.put(t, map[string]string{"src/file": "bound"})
		progress := w.build(t, `FROM BASE AS owned
RUN mkdir -m 750 /d && chown 5 /d
FROM BASE
RUN --mount=type=cache,target=/src/target --mount=source=src,target=/src --mount=type=secret,id=token,target=/src/.npmrc \
	--mount=type=tmpfs,target=/src/a/b touch /src/target/x /src/a/b/x && ! touch /src/x && echo 1: $(cat /src/file /src/.npmrc)
RUN --mount=type=cache,target=/m2 --mount=type=secret,id=token,target=/m2/settings --mount=type=cache,target=/m2/inner \
	touch /m2/inner/x && echo 2: $(cat /m2/settings)
RUN --mount=type=cache,target=/m2 echo 3: $(find /m2)
RUN --mount=type=tmpfs,target=/run --mount=type=secret,id=token echo 4: $(cat /run/secrets/token) $(stat -c %a /run)
RUN --mount=from=owned,source=/d,target=/d,rw --mount=type=tmpfs,target=/d/t echo 5: $(stat -c '%a %u' /d)
RUN ! test -e /src && ! test -e /m2 && ! test -e /d`, flag)
		contains(t, progress, "1: bound[masked:ci/token]\n", "2: [masked:ci/token]\n", "3: /m2 /m2/inner\n",
			"4: [masked:ci/token] 1777\n", "5: 750 5\n")
		w.fails(t, "FROM BASE\nRUN --mount=type=cache,target=/c --mount=type=tmpfs,target=/c/t true", "inside a cache mount is not supported")
		w.fails(t, "FROM BASE\nRUN --mount=type=cache,target=/c --mount=type=tmpfs,target=/c true", "two mounts have the target")
		if must(w.Overview(t.Context(), w.project))(t).Features.WritableSystem {
			w.build(t, "FROM host\nRUN --mount=source=src,target=/var test $(ls /var) = file")
		}
	})
}

func TestBuildKeepsItsContextAndDropsItsCachesWhenTheDiskIsShort(t *testing.T) {
	w := imageServer(t).workbench(t)
	w.limit(t, api.Limits{AllowImages: hostAndDepots, MaxSnapshotMB: new(10)})
	w.put(t, map[string]string{"file": "copied"})
	const fill = "dd if=/dev/zero bs=1M count=6 of="
	w.try(t, "FROM BASE\nRUN "+fill+"/only-cached\nRUN false")
	w.build(t, "FROM BASE\nRUN "+fill+"/large\nCOPY file /")

	job := w.startBuild(t, "RUN --mount=type=cache,target=/c "+fill+"/c/too-much\nRUN echo waiting; sleep 600")
	w.awaitJobOutput(t, job, "(?m)^waiting")
	check(t, filepath.WalkDir(w.state.Path(state.Layers), func(name string, _ fs.DirEntry, _ error) error {
		lacks(t, name, "too-much")
		return nil
	}))
	must(w.cancel(t, job))(t)
}
